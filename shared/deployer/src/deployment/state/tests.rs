//! The stored form of a rollout.

use crate::deployment::state::rollout::Rollout;

/// Has every field, each with its own value, so that a field which is dropped or swapped fails the round trip.
const FULL_RECORD: &str = include_str!("full_rollout.json");

fn remove_whitespace(json: &str) -> String {
    json.split_whitespace().collect()
}

#[test]
fn every_stored_field_round_trips_with_its_name_and_position() {
    let rollout: Rollout = serde_json::from_str(FULL_RECORD).unwrap();
    assert_eq!(serde_json::to_string(&rollout).unwrap(), remove_whitespace(FULL_RECORD));
}

#[test]
fn default_rollout_omits_every_optional_field() {
    let expected = r#"{
        "id": {"site": "", "repo": 0}, "repo": "", "spec": "", "git_ref": "", "observation": 0,
        "reason": "first_sight", "sequence": 0, "built_at": "1970-01-01T00:00:00Z",
        "journal": {"start": 0, "entries": []}
    }"#;
    assert_eq!(serde_json::to_string(&Rollout::default()).unwrap(), remove_whitespace(expected));
    assert_eq!(serde_json::from_str::<Rollout>("{}").unwrap(), Rollout::default());
}

#[test]
fn numeric_run_ids_load_as_strings() {
    let numeric = FULL_RECORD.replace(r#""run": "41""#, r#""run": 41"#).replace(r#""run": "42""#, r#""run": 42"#);
    assert_eq!(numeric.len(), FULL_RECORD.len() - 4);
    assert_eq!(serde_json::from_str::<Rollout>(&numeric).unwrap(), serde_json::from_str(FULL_RECORD).unwrap());
}
