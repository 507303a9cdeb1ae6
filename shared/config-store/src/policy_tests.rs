//! How policy, previews and exclusions affect added sites and fingerprints.

use std::time::Duration;

use headsync_config::{Config, ConfigError};
use headsync_model::{CommandOrigin, Hold, SourceId};
use jiff::Timestamp;
use serde_json::json;

use crate::active_config::ActiveConfig;
use crate::site_state::SiteState;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn parse_file(name: &str, keys: &str) -> Config {
    let text = format!("[github]\n[[site]]\nname = '{name}'\nrepo = 'acme/*'\ntarget.kind = 'eventbridge'\n{keys}");
    Config::parse(&text).unwrap()
}

/// A configuration whose file has the site `staging`.
fn create_config(keys: &str) -> ActiveConfig {
    ActiveConfig::default().with_file(&parse_file("staging", keys), NOW).unwrap()
}

fn add_dependent(config: &ActiveConfig, name: &str, required_name: &str) -> Result<ActiveConfig, ConfigError> {
    let require = json!({ "site": required_name });
    let site = json!({ "name": name, "repo": "acme/docs", "target": { "kind": "eventbridge" }, "require": require });
    config.with_site(name, &site.to_string(), NOW)
}

fn get_revision(config: &ActiveConfig) -> u32 {
    config.get_revision(config.sites.get("staging").unwrap())
}

#[test]
fn added_site_cannot_create_a_cycle_or_a_missing_requirement() {
    let config = add_dependent(&create_config(""), "canary", "staging").unwrap();
    let config = add_dependent(&config, "prod", "canary").unwrap();
    for (result, expected) in [
        (add_dependent(&config, "canary", "prod"), "canary -> prod -> canary"),
        (add_dependent(&config, "other", "missing"), "no site has that name"),
        (config.with_site("canary", "", NOW), "site `prod` has `require.site = \"canary\"`"),
        (config.with_file(&parse_file("renamed", ""), NOW), "added through the API"),
        (config.with_file(&parse_file("staging", "confirm.by = 'nothing'"), NOW), "confirms no commit"),
    ] {
        let error = result.map(drop).unwrap_err();
        assert!(error.message.contains(expected), "{error}");
    }
    config.with_site("prod", "", NOW).unwrap().with_site("canary", "", NOW).unwrap();
}

#[test]
fn each_policy_and_preview_setting_changes_the_revision() {
    let configs = [
        "",
        "tag = 'v*'",
        "tag = 'v*'\nversion = '^1'",
        "require.checks = true",
        "require.checks = ['build']",
        "require.approval = true",
        "freeze = [{ cron = '0 0 * * *', duration = '1h' }]",
        "freeze = [{ cron = '0 0 * * *', duration = '1h', timezone = 'Asia/Tokyo' }]",
        "skip_markers = ['wip']",
        "auto_rollback = true",
        "previews = true",
        "previews = 'only'",
        "previews = true\npreview.url = 'https://a.example'",
        "previews = true\npreview.target = { kind = 'eventbridge', bus = 'previews' }",
    ];
    let mut revisions = configs.map(|keys| get_revision(&create_config(keys))).to_vec();
    revisions.push(get_revision(&add_dependent(&create_config(""), "prod", "staging").unwrap()));
    assert_eq!(revisions.iter().collect::<std::collections::BTreeSet<_>>().len(), revisions.len());
}

#[test]
fn fingerprint_of_a_site_without_policy_stores_no_additional_field() {
    let config = create_config("");
    let fingerprint = json!(config.get_fingerprint(config.sites.get("staging").unwrap()));
    let mut keys: Vec<_> = fingerprint.as_object().unwrap().keys().collect();
    keys.sort();
    assert_eq!(keys, ["selection", "settings", "target"]);
}

#[test]
fn exclusion_changes_the_hash_of_the_patterns() {
    let hash_patterns = |keys| create_config(keys).hash_patterns(SourceId::GITHUB, Some("acme"));
    assert_eq!(hash_patterns(""), hash_patterns("exclude = []"));
    assert_ne!(hash_patterns(""), hash_patterns("exclude = ['acme/old']"));
}

#[test]
fn renamed_pattern_inherits_a_pause_only_until_it_expires() {
    let end = NOW + Duration::from_hours(1);
    let mut state = SiteState::default();
    state.set_pause(Some(Hold::new(None, &CommandOrigin::default(), NOW).with_expiry(Some(end))), NOW);
    let mut config = create_config("");
    config.set_site_state("staging", state).unwrap();
    for (now, is_inherited) in [(NOW, true), (end, false)] {
        let next = config.with_file(&parse_file("renamed", ""), now).unwrap();
        assert_eq!(next.get_site_pause("renamed").is_some(), is_inherited);
        assert_eq!(config.get_active_site_pause("staging", now).is_some(), is_inherited);
    }
}
