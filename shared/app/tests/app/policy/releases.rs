//! `tag` and `version`. The sources' contract suite covers annotated tags, which an adapter peels.

use headsync_app::{SiteCommand, TriggerTiming};
use headsync_model::{Gate, Sha};
use headsync_simulator::simulation::{TOKEN_CONFIG, format_site};
use headsync_source::CheckState;

use crate::fixture::{DOCS, Fixture};
use crate::policy::helpers::BUILD_CHECK;

/// Creates the site `docs`, live on the tag `v1.0.0`.
async fn create_tag_site(keys: &str) -> Fixture {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    fixture.move_tag("v1.0.0", Some(&fixture.get_head(DOCS)));
    fixture.set_check(&fixture.get_head(DOCS), "build", CheckState::Success);
    let site = format_site("docs", "acme/docs", &format!("tag = 'v*'\n{keys}"));
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{site}")).await;
    fixture.assert_live("docs", &fixture.get_head(DOCS)).await;
    fixture
}

/// Pushes a commit, points the tag `name` to it, and delivers the tag's webhook.
async fn release_commit(fixture: &Fixture, name: &str) -> Sha {
    fixture.deliver_webhook(&fixture.push_commit(DOCS, "main")).await;
    let commit = fixture.get_head(DOCS);
    fixture.deliver_and_wait(fixture.move_tag(name, Some(&commit))).await;
    commit
}

#[tokio::test(start_paused = true)]
async fn site_follows_the_highest_matching_version() {
    let fixture = create_tag_site("version = '^1'").await;
    let ninth = release_commit(&fixture, "v1.9.0").await;
    let tenth = release_commit(&fixture, "v1.10.0").await;
    for ignored_tag in ["v1.9.1", "v2.0.0", "v1.11.0-rc.1", "nightly"] {
        release_commit(&fixture, ignored_tag).await;
    }
    fixture.run_schedule(180).await;
    fixture.assert_live("docs", &tenth).await;
    assert_eq!(fixture.list_deployed_commits(), [ninth, tenth]);
    assert_eq!(fixture.list_payloads()[1].git_ref, "refs/tags/v1.10.0");
    assert_eq!(fixture.get_only_status().await.tag.as_deref(), Some("v1.10.0"));
}

#[tokio::test(start_paused = true)]
async fn sweeps_find_a_new_tag_and_a_moved_tag_whose_webhooks_were_lost() {
    let fixture = create_tag_site("").await;
    let mut commits = Vec::new();
    for _ in 0..2 {
        commits.push(fixture.push_and_wait().await);
        fixture.move_tag("v1.1.0", commits.last());
        fixture.run_schedule(90).await;
        assert_eq!(fixture.list_deployed_commits(), commits);
    }
}

#[tokio::test(start_paused = true)]
async fn highest_version_is_found_among_hundreds_of_newer_tags() {
    let fixture = create_tag_site("").await;
    let [highest, backport] = [fixture.push_and_wait().await, fixture.push_and_wait().await];
    fixture.move_tag("v3.0.0", Some(&highest));
    fixture.advance_clock(1).await;
    for patch in 1..250 {
        fixture.move_tag(&format!("v1.0.{patch}"), Some(&backport));
    }
    fixture.run_schedule(180).await;
    assert_eq!(fixture.list_deployed_commits(), [highest]);
}

#[tokio::test(start_paused = true)]
async fn deleted_tag_rolls_nothing_back_and_a_lower_new_tag_is_deployed() {
    let fixture = create_tag_site("").await;
    let mistake = release_commit(&fixture, "v9.0.0").await;
    fixture.deliver_and_wait(fixture.move_tag("v9.0.0", None)).await;
    fixture.run_schedule(600).await;
    fixture.assert_live("docs", &mistake).await;
    assert!(fixture.send_trigger("docs", "entry", TriggerTiming::Immediate).await);
    fixture.advance_clock(20).await;

    let correction = release_commit(&fixture, "v1.1.0").await;
    assert_eq!(fixture.list_deployed_commits(), [mistake.clone(), mistake, correction]);
}

#[tokio::test(start_paused = true)]
async fn tag_that_is_deleted_before_its_deploy_is_not_deployed_although_the_webhook_was_lost() {
    let fixture = create_tag_site("").await;
    let live = fixture.get_head(DOCS);
    fixture.send_command(SiteCommand::Pause).await.unwrap();
    release_commit(&fixture, "v1.1.0").await;
    fixture.move_tag("v1.1.0", None);
    fixture.send_command_and_wait("docs", SiteCommand::Resume).await;
    fixture.run_schedule(180).await;
    fixture.assert_live("docs", &live).await;
    assert_eq!(fixture.list_deployed_commits(), []);
}

#[tokio::test(start_paused = true)]
async fn highest_tag_whose_checks_pass_is_deployed() {
    let fixture = create_tag_site(BUILD_CHECK).await;
    let lower = release_commit(&fixture, "v1.1.0").await;
    let higher = release_commit(&fixture, "v1.2.0").await;
    fixture.report_check(&lower, "build", CheckState::Success).await;
    assert_eq!(fixture.assert_blocked("docs", &higher, Gate::Checks).await.tag.as_deref(), Some("v1.2.0"));
    assert_eq!(fixture.list_deployed_commits(), [lower]);
}

#[tokio::test(start_paused = true)]
async fn pin_takes_a_tag() {
    let fixture = create_tag_site("").await;
    let first = fixture.get_head(DOCS);
    let second = release_commit(&fixture, "v1.1.0").await;
    fixture.send_command_and_wait("docs", SiteCommand::Pin("v1.0.0".into())).await;
    let error = fixture.send_command(SiteCommand::Pin("v7.0.0".into())).await.unwrap_err().to_string();
    assert!(error.contains("v7.0.0"), "{error}");
    fixture.send_command_and_wait("docs", SiteCommand::Resume).await;
    assert_eq!(fixture.list_deployed_commits(), [second.clone(), first, second]);
}

#[tokio::test(start_paused = true)]
async fn tag_that_is_deleted_during_its_deploy_admits_no_lower_tag() {
    let fixture = create_tag_site("").await;
    fixture.set_call_duration(25_000);
    let [lower, commit] = [(); 2].map(|()| {
        fixture.push_commit(DOCS, "main");
        fixture.get_head(DOCS)
    });
    fixture.move_tag("v1.2.0", Some(&commit));
    fixture.move_tag("v1.3.0", Some(&lower));
    fixture.deliver_webhook(&fixture.move_tag("v1.6.0", Some(&commit))).await;
    fixture.advance_clock(10).await;
    fixture.deliver_webhook(&fixture.move_tag("v1.6.0", None)).await;
    fixture.run_schedule(300).await;
    assert_eq!(fixture.list_deployed_commits(), [commit]);
}
