//! The billable AWS operations of each feature, which do not depend on the number of other sites.

use headsync_app::SiteCommand;
use headsync_simulator::simulation::{TOKEN_CONFIG, Usage, format_site};
use headsync_source::CheckState;

use crate::fixture::{DOCS, Fixture};

const SUBSCRIPTION: &str =
    "[[notification]]\nname = 'ops'\nurl = 'https://ops.invalid/'\nevents = ['deploy.succeeded']\n";

#[derive(Clone, Copy, Debug)]
enum Feature {
    Push,
    Notification,
    PathFilter,
    RequiredCheck,
    Approval,
    Promotion,
    Tag,
    Preview,
    Rollback,
}

impl Feature {
    /// The site `docs`, and the other tables that the feature needs.
    fn format_tables(self) -> String {
        let keys = match self {
            Self::Push | Self::Notification | Self::Rollback => "",
            Self::PathFilter => "paths = ['content/**']",
            Self::RequiredCheck => "require.checks = ['build']",
            Self::Approval => "require.approval = true",
            Self::Promotion => "require.site = 'staging'",
            Self::Tag => "tag = 'v*'",
            Self::Preview => "previews = true",
        };
        let other_tables = match self {
            Self::Notification => SUBSCRIPTION.into(),
            Self::Promotion => format_site("staging", "acme/docs", ""),
            _ => String::new(),
        };
        format_site("docs", "acme/docs", keys) + &other_tables
    }

    /// Causes one deploy of `docs`. Returns the usage from before the first step that is counted.
    async fn deploy_once(self, fixture: &Fixture) -> Usage {
        let mut usage = fixture.lock_state().usage.clone();
        if matches!(self, Self::Preview) {
            fixture.deliver_and_wait(fixture.push_to_pull(1, &["content/a.md"])).await;
            return usage;
        }
        let commit = fixture.push_files_and_deliver(&["content/a.md"]).await;
        fixture.advance_clock(20).await;
        match self {
            Self::RequiredCheck => fixture.report_check(&commit, "build", CheckState::Success).await,
            Self::Approval => fixture.send_command_and_wait("docs", SiteCommand::Approve(commit.to_string())).await,
            Self::Tag => fixture.deliver_and_wait(fixture.move_tag("v1.0.0", Some(&commit))).await,
            Self::Rollback => {
                usage = fixture.lock_state().usage.clone();
                fixture.lock_state().targets.calls.clear();
                fixture.send_command_and_wait("docs", SiteCommand::Rollback).await;
            }
            _ => {}
        }
        usage
    }
}

/// Write units, read units, messages and invocations.
fn count_operations(usage: &Usage) -> [f64; 4] {
    let message_count = usage.fifo_messages + usage.standard_messages;
    let invocation_count: u64 = usage.invocations.values().map(|(count, _)| count).sum();
    [usage.write_units as f64, usage.read_units, message_count as f64, invocation_count as f64]
}

async fn measure_operations(feature: Feature, site_count: usize) -> [f64; 4] {
    let fixture = Fixture::new();
    assert_eq!(fixture.create_repo("acme/docs"), DOCS);
    let mut config = format!("{TOKEN_CONFIG}{}", feature.format_tables());
    for index in 1..site_count {
        let repo = format!("acme/r{index}");
        fixture.create_repo(&repo);
        config += &format_site(&format!("s{index}"), &repo, "first_sight = 'adopt'");
    }
    fixture.apply_and_converge(&config).await;
    // A process reads the configuration once, which is the cost of its start and not of a deploy.
    fixture.deliver_and_wait(fixture.push_commit(DOCS, "feature")).await;

    let before = count_operations(&feature.deploy_once(&fixture).await);
    fixture.advance_clock(60).await;
    assert_eq!(fixture.list_site_commits("docs").len(), 1, "{feature:?}");
    let after = count_operations(&fixture.lock_state().usage);
    std::array::from_fn(|index| after[index] - before[index])
}

#[tokio::test(start_paused = true)]
async fn operations_of_a_deploy_do_not_grow_with_the_number_of_sites() {
    use Feature::*;
    for feature in [Push, Notification, PathFilter, RequiredCheck, Approval, Promotion, Tag, Preview, Rollback] {
        let small = measure_operations(feature, 30).await;
        let large = measure_operations(feature, 300).await;
        println!("{feature:?}: {small:?} with 30 sites, {large:?} with 300");
        // The margin allows for one more step of a worker, because the two runs differ in their timing.
        let is_constant = small.iter().zip(large).all(|(small, large)| large <= small * 1.25);
        assert!(is_constant, "{feature:?}: {small:?}, {large:?}");
    }
}
