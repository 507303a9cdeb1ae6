//! A field whose stored name changes loads as its default without an error. These samples set every optional
//! field, which the format 1 fixtures do not.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::repository::{Binding, PullEvent, PullState, RepoEvent, RepoState};

const SHA: &str = "1111111111111111111111111111111111111111";
const TIME: &str = "2027-01-01T00:00:00Z";

#[track_caller]
fn assert_round_trip<T: Serialize + DeserializeOwned>(stored: Value) {
    let record: T = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(serde_json::to_value(record).unwrap(), stored);
}

fn build_update_json() -> Value {
    json!({ "before": null, "after": SHA, "forced": true })
}

fn build_locator_json() -> Value {
    json!({ "name": "acme/blog", "default_branch": "main", "installation": 5 })
}

fn build_branch_json() -> Value {
    json!({
        "sha": SHA, "missing": true, "believed_at": TIME, "jumped": true, "look_at": TIME,
        "doubts": {
            "hints": [build_update_json()], "looks": 2, "sighted": { "at": SHA }, "suspect_since": TIME,
            "awaited": true,
        },
    })
}

#[test]
fn repo_state_keeps_its_stored_names() {
    assert_round_trip::<RepoState>(json!({
        "repo": { "id": 7, "name": "acme/blog", "default_branch": "main", "archived": true },
        "installation": 5,
        "branches": { "main": build_branch_json() },
        "followers": { "blog": {
            "follow": { "spec": "acme/*", "branch": "main", "outside": true, "revision": 9 },
            "retired": true, "adopt": true, "adopted_at": TIME, "reason": "webhook", "untold": true,
        } },
        "observation": 4, "notes_read": 3, "delivery": "guid", "active_at": TIME,
        "problem": [{ "lapsed": "suspended" }, TIME],
        "chores": {
            "identify": true, "lead": build_locator_json(), "aliases": ["acme/old"], "adopt": true,
            "backoff": { "failures": 2, "until": TIME },
            "failure": { "kind": "source", "since": TIME, "cause": "502" },
        },
    }));
}

#[test]
fn pull_state_keeps_its_stored_names() {
    assert_round_trip::<PullState>(json!({
        "repo": 7, "number": 3, "repo_name": "acme/blog",
        "request": {
            "is_open": true, "head": SHA, "branch": "feature", "base": SHA, "base_branch": "main", "is_fork": true,
            "created_at": TIME,
        },
        "merge_base": SHA, "branch": build_branch_json(), "turned_at": TIME, "reopened_at": TIME,
        "previews": { "blog": { "spec": "acme/blog", "adopt": true, "is_open": true } },
        "observation": 4, "reason": "reconciler", "is_untold": true,
        "backoff": { "failures": 2, "until": TIME },
        "failure": { "kind": "source", "since": TIME, "cause": "502" },
    }));
}

#[test]
fn binding_keeps_its_stored_names() {
    assert_round_trip::<Binding>(json!({ "spec": "acme/blog", "repo": 7, "previous_repo": 6, "denial": "SAML" }));
}

#[test]
fn events_keep_their_stored_names() {
    assert_round_trip::<PullEvent>(json!({ "hint": build_update_json() }));
    assert_round_trip::<Vec<RepoEvent>>(json!([
        { "push": { "lead": build_locator_json(), "branch": "main", "hint": build_update_json(), "delivery": "guid" } },
        { "doubt": { "lead": build_locator_json() } },
        { "seen": { "installation": 5, "repo": null, "heads": [["dev", "no_branch"]], "alias": "a/b", "adopt": true } },
        { "lapsed": "uninstalled" },
        "recheck",
    ]));
}
