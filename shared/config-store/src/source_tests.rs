//! What a change of a `[[source]]` does to the sites that use it.

use headsync_config::Config;
use jiff::Timestamp;

use crate::active_config::ActiveConfig;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const ADDED_SITE: &str =
    r#"{"name": "added", "source": "forge", "repo": "acme/docs", "target": {"kind": "eventbridge"}}"#;

fn parse_file(url: &str, token_variable: &str) -> Config {
    let text = format!(
        "source = [{{ name = 'forge', kind = 'gitea', url = '{url}', token.env = '{token_variable}' }}]
         site = [{{ name = 'all', source = 'forge', repo = 'acme/*', target.kind = 'eventbridge' }}]"
    );
    Config::parse(&text).unwrap()
}

fn create_running_config() -> ActiveConfig {
    let config = ActiveConfig::default().with_file(&parse_file("https://old.example", "OLD"), NOW).unwrap();
    config.with_site("added", ADDED_SITE, NOW).unwrap()
}

#[test]
fn new_url_moves_every_site_and_new_token_moves_none() {
    for (url, is_moved) in [("https://new.example", true), ("https://old.example", false)] {
        let next = create_running_config().with_file(&parse_file(url, "NEW"), NOW).unwrap();
        assert_eq!(next.sites.iter().len(), 2);
        for site in next.sites.iter() {
            assert!(next.sources.get(site.repo.get_source()).is_some(), "{}", site.name);
            assert_eq!(next.get_fingerprint(site).removed_at.is_some(), is_moved, "{}", site.name);
        }
    }
}

#[test]
fn source_of_an_added_site_cannot_be_removed() {
    let error = create_running_config().check_added_sites(&Config::parse("[github]").unwrap()).unwrap_err();
    assert!(error.message.starts_with("site `added`: no [[source]] is named `forge`"), "{error}");
}
