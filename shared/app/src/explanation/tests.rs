//! Snapshots of every explanation. Rollouts are given in their stored form.

use std::time::Duration;

use headsync_config::Site;
use headsync_deployer::deployment::{HistoryEvent, Rollout, RolloutSelector};
use headsync_model::{Block, Gate, Release, Sha, Stall, StallKind};
use insta::assert_snapshot;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::policy_text::explain_blocks;
use super::site_text::{
    AccessProblem, RolloutContext, explain_corrupt_record, explain_missing_rollout, explain_site,
    explain_stalled_creation,
};
use super::text::Explanation;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const PAST: Timestamp = Timestamp::constant(1_800_000_000 - 130, 0);
const FUTURE: Timestamp = Timestamp::constant(1_800_000_000 + 20, 0);

const OLD_COMMIT: &str = "1111111111111111111111111111111111111111";
const NEW_COMMIT: &str = "2222222222222222222222222222222222222222";

fn create_site(extra_keys: &str) -> Site {
    let keys = "name = 'docs'\nrepo = 'acme/docs'\ntarget = { kind = 'http', url = 'https://ci.example/build' }";
    Site::parse(&format!("{keys}\n{extra_keys}")).unwrap()
}

/// Sets each field of `overrides` in the object `base`.
fn merge_fields(mut base: Value, overrides: Value) -> Value {
    base.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    base
}

/// A rollout that is live at `OLD_COMMIT`, except for `overrides`.
fn create_rollout(overrides: Value) -> Rollout {
    let live = json!({
        "id": { "site": "docs", "repo": 1 }, "repo": "acme/docs", "spec": "acme/docs", "git_ref": "refs/heads/main",
        "sequence": 1, "head": OLD_COMMIT, "triggered": OLD_COMMIT, "last_good": OLD_COMMIT, "live": OLD_COMMIT,
    });
    serde_json::from_value(merge_fields(live, overrides)).unwrap()
}

/// The fields of a push of `NEW_COMMIT` whose deploy has not started, and `overrides`.
fn create_pending_fields(overrides: Value) -> Value {
    let window = json!({ "opened": PAST, "fires": FUTURE });
    merge_fields(json!({ "head": NEW_COMMIT, "behind_since": PAST, "window": window }), overrides)
}

/// The fields of a deploy of `NEW_COMMIT` whose attempts are in `phase`.
fn create_deploy_fields(phase: Value, failure_count: u32) -> Value {
    let payload = json!({
        "type": "deploy", "id": "1-2-abc", "site": "docs", "repo": "acme/docs", "repo_id": 1, "ref": "refs/heads/main",
        "sha": NEW_COMMIT, "previous_sha": OLD_COMMIT, "sequence": 2, "reason": "webhook", "pull_request": null,
    });
    let error = (failure_count > 0).then_some("the target answered 500");
    let attempts =
        json!({ "phase": phase, "failed": failure_count, "first_at": PAST, "last_at": PAST, "error": error });
    let deploy = json!({ "payload": payload, "attempts": attempts });
    json!({ "head": NEW_COMMIT, "behind_since": PAST, "sequence": 2, "deploy": deploy, "last_dead": "1-2-abc" })
}

fn create_closed_preview_fields(is_built: bool) -> Value {
    let pull_request = json!({ "branch": "topic", "base": OLD_COMMIT, "created_at": PAST });
    json!({
        "id": { "site": "docs", "repo": 1, "pull": 7 }, "git_ref": "refs/pull/7/head",
        "preview": { "of": pull_request, "is_open": false, "is_built": is_built, "owes_teardown": is_built },
    })
}

fn create_hold_fields(pin: Option<&str>) -> Value {
    json!({ "hold": { "pin": pin, "since": PAST, "by": "ada", "reason": "launch freeze" } })
}

fn render_cases<'a>(cases: impl IntoIterator<Item = (&'a str, Explanation)>) -> String {
    let render_case = |(name, Explanation { sentences, next_step, .. })| {
        format!("# {name}\n{}\nNext step: {next_step}\n", sentences.join("\n"))
    };
    cases.into_iter().map(render_case).collect::<Vec<_>>().join("\n")
}

fn explain_fields(site_keys: &str, fields: Value) -> Explanation {
    explain_site(&create_site(site_keys), &create_rollout(fields), &RolloutContext::default(), NOW)
}

fn render_rollouts<const N: usize>(cases: [(&str, Value); N]) -> String {
    render_cases(cases.map(|(name, fields)| (name, explain_fields("", fields))))
}

#[test]
fn idle_site() {
    assert_snapshot!(render_rollouts([
        ("live", json!({})),
        ("adopted", json!({ "sequence": 0, "triggered": null })),
        ("no deploy needed", json!({ "head": NEW_COMMIT, "live": NEW_COMMIT })),
        ("unconfirmed", json!({ "live": null })),
        ("drifted", json!({ "live": null, "drifted_at": PAST })),
        ("failing probe", json!({ "live": null, "drifted_at": PAST, "probe_error": "the probe answered 404" })),
        ("restored", json!({ "live": null, "is_unverified": true })),
        ("unreachable", json!({ "head": null, "problem": "acme/docs has no branch \"main\"" })),
    ]));
}

#[test]
fn pending_deploy() {
    let later = FUTURE + Duration::from_secs(40);
    let permit = json!({ "gate": 1, "number": 1, "since": PAST, "stage": { "in_line": { "ask_at": FUTURE } } });
    let planning = json!({ "until": FUTURE, "trouble": "GitHub answered 502" });
    let succession = json!({ "due_at": FUTURE, "has_inherited": true });
    assert_snapshot!(render_rollouts([
        ("branch not read", json!({ "head": null })),
        ("debounced", create_pending_fields(json!({}))),
        ("queued", create_pending_fields(json!({ "place": permit }))),
        ("diff fails", create_pending_fields(json!({ "planning": planning }))),
        ("throttled", create_pending_fields(json!({ "throttled_until": later }))),
        ("renamed", create_pending_fields(json!({ "succession": succession }))),
        ("unanswered request", create_pending_fields(json!({ "settles_at": later }))),
    ]));
}

#[test]
fn open_deploy() {
    let building = create_deploy_fields(json!({ "confirming": FUTURE }), 0);
    let mut superseded = merge_fields(building.clone(), create_pending_fields(json!({ "head": "3".repeat(40) })));
    superseded["deploy"]["build"] = json!({ "url": "https://ci.example/runs/9" });
    let mut outage = create_deploy_fields(json!("dead"), 8);
    outage["deploy"]["attempts"]["recovers_at"] = json!(FUTURE);
    assert_snapshot!(render_rollouts([
        ("building", building),
        ("building, with a newer commit", superseded),
        ("retrying", create_deploy_fields(json!({ "waiting": FUTURE }), 1)),
        ("dead", create_deploy_fields(json!("dead"), 8)),
        ("dead after one attempt", create_deploy_fields(json!("dead"), 1)),
        ("dead in an outage", outage),
    ]));
}

#[test]
fn sync_and_probe() {
    let create_sync_fields = |failure_count| {
        let mut fields = create_deploy_fields(json!({ "waiting": FUTURE }), failure_count);
        let attempt = if failure_count == 0 { json!({ "failed": "", "has_advanced": true }) } else { Value::Null };
        let progress = json!({ "done": "07", "is_unconfirmed": false, "attempt": attempt });
        fields["content"] = json!({ "backlog": { "plan": { "inline": "" }, "steps": 8, "progress": progress } });
        fields
    };
    let entity_keys = "entity = [{ kind = 'post', paths = ['posts/{post}.md'] }]";
    let probe_keys = "confirm = { by = 'probe', url = 'https://docs.example' }";
    assert_snapshot!(render_cases([
        ("syncing", explain_fields(entity_keys, create_sync_fields(0))),
        ("sync is retrying", explain_fields(entity_keys, create_sync_fields(1))),
        ("probe does not show the build", explain_fields(probe_keys, json!({ "live": null }))),
    ]));
}

#[test]
fn held_site() {
    let building = create_deploy_fields(json!({ "confirming": FUTURE }), 0);
    let dead = create_deploy_fields(json!("dead"), 8);
    assert_snapshot!(render_rollouts([
        ("paused", create_pending_fields(create_hold_fields(None))),
        ("paused during a build", merge_fields(building, create_pending_fields(create_hold_fields(None)))),
        ("pinned", create_hold_fields(Some(OLD_COMMIT))),
        ("rollback failed", merge_fields(dead, create_hold_fields(Some(NEW_COMMIT)))),
    ]));
}

#[test]
fn closed_preview() {
    let built = || create_closed_preview_fields(true);
    assert_snapshot!(render_rollouts([
        ("torn down", create_closed_preview_fields(false)),
        ("teardown pending", create_pending_fields(built())),
        ("teardown held", merge_fields(built(), create_hold_fields(None))),
        ("teardown failed", merge_fields(built(), create_deploy_fields(json!("dead"), 8))),
    ]));
}

#[test]
fn stalls_and_access_problems() {
    let with_event = |event| RolloutContext { last_event: Some(event), ..RolloutContext::default() };
    let with_stall = |kind, cause| RolloutContext { stall: Some(Stall::new(kind, PAST, cause)), ..Default::default() };
    let with_problem = |problem| RolloutContext { access_problem: Some(problem), ..RolloutContext::default() };
    let contexts = [
        ("skipped push", with_event(HistoryEvent::Skipped)),
        ("shadow mode", with_event(HistoryEvent::Shadowed)),
        ("source", with_stall(StallKind::Source, "GitHub refused the credentials")),
        ("sweeps", with_stall(StallKind::Sweeps, "no sweep has finished")),
        ("workers", with_stall(StallKind::Workers, "an update from GitHub is overdue")),
        ("target", with_stall(StallKind::Target, "the target answered 500")),
        ("record", with_stall(StallKind::Record, "a record cannot be read")),
        ("unreadable", with_problem(AccessProblem::Unreadable { cause: "acme/docs was not found".into() })),
        ("rate limit", with_problem(AccessProblem::RateLimited { until: FUTURE })),
    ];
    let rollout = create_rollout(json!({}));
    let site = create_site("");
    assert_snapshot!(render_cases(
        contexts.map(|(name, context)| (name, explain_site(&site, &rollout, &context, NOW)))
    ));
}

#[test]
fn target_stall_does_not_repeat_the_last_error() {
    let rollout = create_rollout(create_deploy_fields(json!({ "waiting": FUTURE }), 1));
    let stall = Stall::new(StallKind::Target, PAST, "the target answered 500");
    let context = RolloutContext { stall: Some(stall), ..RolloutContext::default() };
    let explanation = explain_site(&create_site(""), &rollout, &context, NOW);
    assert_eq!(explanation.sentences.concat().matches("answered 500").count(), 1);
}

#[test]
fn missing_rollout() {
    let site = create_site("");
    let preview = RolloutSelector { repo: None, pr: Some(7) };
    let no_repo = "`docs` has not found the repo \"acme/docs\"";
    let no_preview = "`docs` has no preview of #7 in \"acme/docs\"";
    let stall = Stall::new(StallKind::Workers, PAST, "an update from GitHub is overdue");
    let lookup_error = Some("acme/docs was not found");
    assert_snapshot!(render_cases([
        ("repo not found", explain_missing_rollout(&site, &RolloutSelector::default(), no_repo, lookup_error)),
        ("previews are off", explain_missing_rollout(&site, &preview, no_preview, None)),
        ("preview not found", explain_missing_rollout(&create_site("previews = true"), &preview, no_preview, None)),
        ("first update is stalled", explain_stalled_creation(&site, no_repo, &stall)),
        ("corrupt", explain_corrupt_record("docs", &"a record cannot be read")),
    ]));
}

#[test]
fn blocked_commits() {
    let rollout = create_rollout(json!({}));
    let site = create_site("require = { checks = ['build'], site = 'staging', soak = '10m', approval = true }");
    let explain = |commits| explain_blocks(&site, &rollout, commits, NOW).unwrap();
    let release = Release::from(Sha::try_from(NEW_COMMIT.to_owned()).unwrap());
    let tagged_release = Release { tag: Some("v2;$(id)".into()), ..release.clone() };
    let checks = Block::new(&release, Gate::Checks, "check \"build\" failed", None);
    let promotion = Block::new(&release, Gate::Promotion, "`staging` has not confirmed it", None);
    let approval = Block::new(&tagged_release, Gate::Approval, "it needs an approval", None);
    let soak = Block::new(&release, Gate::Soak, "its soak on `staging` has not ended", Some(FUTURE));
    let skip_marker = Block::new(&release, Gate::SkipMarker, "its message contains \"[skip]\"", None);
    let rolled_back = Block::new(&release, Gate::RolledBack, "its deploy failed, and was rolled back", None);
    assert_snapshot!(render_cases([
        ("several gates", explain(vec![vec![checks.clone(), promotion, approval.clone()]])),
        ("approval of a tag", explain(vec![vec![approval]])),
        ("gate that opens with time", explain(vec![vec![soak]])),
        ("skip marker", explain(vec![vec![skip_marker]])),
        ("rolled back", explain(vec![vec![rolled_back]])),
        ("many commits", explain(vec![vec![checks]; 200])),
    ]));
}
