use headsync_config::{Config, Site};
use headsync_model::Sha;
use jiff::Timestamp;

const TARGET: &str = "target = { kind = 'http', url = 'http://127.0.0.1:9', secret.env = 'KEY' }";

/// Has the sites `staging` and, with `site_keys`, `production`.
pub fn parse_config(site_keys: &str) -> Config {
    let build_site = |name| format!("[[site]]\nname = '{name}'\nrepo = 'acme/docs'\n{TARGET}");
    let staging = build_site("staging") + "\nreport = { as = 'status', name = 'deploy/staging' }";
    Config::parse(&format!("[github]\ntoken.env = 'TOKEN'\n{staging}\n{}\n{site_keys}", build_site("production")))
        .unwrap()
}

pub fn get_site(config: &Config) -> &Site {
    config.sites.get("production").unwrap()
}

pub fn build_sha(number: u32) -> Sha {
    Sha::try_from(format!("{number:040x}")).unwrap()
}

pub fn build_time(seconds: i64) -> Timestamp {
    Timestamp::constant(1_800_000_000 + seconds, 0)
}
