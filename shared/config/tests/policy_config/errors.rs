//! Snapshots of the user-facing error messages.

use crate::fixture::{format_site, parse_config};

const HOOK: &str = "target = { kind = 'hook', url.env = 'U' }";

fn format_errors(inputs: &[&str], format_tables: fn(&str) -> String) -> String {
    let format_error = |input: &&str| {
        let error = parse_config(&format_tables(&input.replace("HOOK", HOOK))).map(drop).expect_err(input);
        format!("{input}\n=> {error}\n")
    };
    inputs.iter().map(format_error).collect::<Vec<_>>().join("\n")
}

#[test]
fn site_errors_match_snapshot() {
    let inputs = [
        "tag = 'v*'\nbranch = 'main'",
        "tag = ''",
        "tag = 'v[0-9]*'",
        "tag = 'v*-rc*'",
        "tag = 'v1'\nversion = '^1'",
        "tag = 'v*'\nversion = '1 - 2'",
        "tag = 'v*'\nversion = ''",
        "tag = 'v*'\nHOOK",
        "version = '^1'",
        "require = true",
        "require.aproval = true",
        "require.soak = '10m'",
        "require.site = 'docs'",
        "require.checks = 'build'",
        "require.checks = []",
        "require.checks = [' ']",
        "require.checks = ['headsync/staging']",
        "require.checks = ['deploy']\nreport = { as = 'status', name = 'deploy' }",
        "require.checks = true\nsource = 'plain'",
        "require.approval = true\ntarget = { kind = 'http', url.env = 'U', body = '1' }",
        "auto_rollback = true\nHOOK",
        "auto_rollback = true\nconfirm.by = 'nothing'",
        "freeze = ['0 16 * * FRI']",
        "freeze = [{ cron = '0 16 * * FRI' }]",
        "freeze = [{ cron = '0 0 16 * * FRI', duration = '1h' }]",
        "freeze = [{ cron = '0 24 * * *', duration = '1h' }]",
        "freeze = [{ cron = '0 0 30 FEB *', duration = '1h' }]",
        "freeze = [{ cron = '0 0 * * *', duration = '0s' }]",
        "freeze = [{ cron = '0 0 * * *', duration = '1h', timezone = 'Europe/Berln' }]",
        "freeze = [{ cron = '0 0 * * *', duration = '1h', timezone = 'localtime' }]",
        "skip_markers = ['']",
        "previews = 'yes'",
        "previews = 'only'\nrequire.approval = true",
        "previews = 'only'\nmax_age = '1h'",
        "preview = true",
        "preview.url = 'https://a.example'",
        "previews = true\npreview.url = 'a.example'",
        "previews = true\npreview.url = 'https://a.example/{{callback_url}}'",
        "previews = true\npreview.target = { kind = 'http', url = 'https://a.example' }",
        "previews = true\npreview.target = { kind = 'command', argv = ['x'], checkout = true }\nfork_previews = true",
        "exclude = ['acme/old']",
        "repo = 'acme/*'\nexclude = ['old-*']",
        "repo = 'acme/*'\nexclude = ['other/old-*']",
        "repo = 'acme/*'\nexclude = ['*/*']",
    ];
    insta::assert_snapshot!(format_errors(&inputs, |keys| format_site("docs", keys)));
}

/// Each input is the keys of the site that `prod` requires.
#[test]
fn required_site_errors_match_snapshot() {
    let inputs = [
        "require.site = 'prod'",
        "require.site = 'prdo'",
        "source = 'plain'",
        "repo = 'acme/blog'",
        "previews = 'only'",
        "confirm.by = 'nothing'",
        "HOOK",
        "report = { as = 'status', name = '{{site}}' }",
    ];
    insta::assert_snapshot!(format_errors(&inputs, |keys| {
        format_site("prod", "require = { site = 'staging', checks = ['staging'] }") + &format_site("staging", keys)
    }));
}

#[test]
fn oversized_values_are_rejected() {
    let window = "{ cron = '0 0 * * *', duration = '1h' },";
    for keys in [
        format!("require.checks = [{}]", "'a',".repeat(101)),
        format!("skip_markers = ['{}']", "a".repeat(256)),
        format!("repo = 'acme/*'\nexclude = [{}]", "'acme/a',".repeat(101)),
        format!("freeze = [{}]", window.repeat(33)),
        format!("freeze = [{{ cron = '{}0 * * * *', duration = '1h' }}]", "1,".repeat(200)),
    ] {
        let error = parse_config(&format_site("docs", &keys)).unwrap_err();
        assert!(error.contains("the maximum is"), "{error}");
    }
}
