//! Snapshots of the user-facing error messages.
#![cfg(test)]

use headsync_config::Config;

const SITE: &str = "[github]\n[[site]]\nname = 'docs'\nrepo = 'acme/docs'\n";

/// Lists each input, followed by the error for the file that consists of `prefix` and that input.
fn format_errors(prefix: &str, inputs: &[&str]) -> String {
    let format_error = |input: &&str| {
        let error = match Config::parse(&format!("{prefix}{input}")) {
            Ok(config) => config.sites.iter().find_map(|site| site.check_selectors().err()).expect(input),
            Err(error) => error.to_string(),
        };
        format!("{input}\n=> {error}\n")
    };
    inputs.iter().map(format_error).collect::<Vec<_>>().join("\n")
}

#[test]
fn top_level_table_errors_match_snapshot() {
    let inputs = [
        "shadwo = true",
        "github.app_id = 1",
        "github.app_id = true",
        "github.api_url = 'http://ghe.example'",
        "github.token = 'inline'",
        "github.token.env = 'A B'",
        "github.token = { env = 'A', ssm = '/a' }",
        "github.token = [{ env = 'A' }]",
        "inbound.url = 'ftp://a.example'",
        "outbound.allow = ['ci.example:8080']",
        "reconcile.interval = 60",
        "reconcile.interval = '500ms'",
        "reconcile.interval = '2y'",
        "call = { token.env = 'T', destinations = { 'a:b' = 'https://a.example' } }",
        "call = { token.env = 'T', destinations.a = 'https://a.example/{{sha}}' }",
        "site = [{ name = 'my docs' }]",
        "site = [{ repo = 'https://github.com/acme/docs' }]",
        "site = [{ name = 'a', repo = 'a/b', target.kind = 'eventbridge' }]",
    ];
    insta::assert_snapshot!(format_errors("", &inputs));
}

#[test]
fn site_errors_match_snapshot() {
    let inputs = [
        "branch = 'a..b'",
        "branch = 'HEAD'",
        "branch = 'refs/tags/v1'",
        "branch = “main”",
        "debounce = '8m'",
        "width = 0",
        "fork_previews = true",
        "previews = true\nconfirm = { by = 'probe', url = 'https://a.example' }",
        "confirm.by = 'run'",
        "limit = {}",
        "limit.concurrency = 251",
        "limit.rate = 'often'",
        "limit.rate = '600/m'",
        "report = { as = 'status', url = 'docs.example' }",
        "report = { as = 'status', name = '{{sha' }",
        "paths = ['*.{js,ts}']",
        "paths = ['{a}/{a}']",
        "paths = ['a//b']",
        "paths = ['a**']",
        r"paths = ['docs\a']",
        "paths = ['^docs']",
        "entity = [{ kind = 'a', paths = [] }]",
        "entity = [{ kind = 'a', paths = ['a'] }, { kind = 'a', paths = ['b'] }]",
        "entity = [{ kind = 'post', paths = ['a'], after = ['pots'] }]",
        "entity = [{ kind = 'a', paths = ['a'], after = ['a'] }]",
        "entity = [{ kind = 'a', paths = ['a'] }]\nconfirm.by = 'callback'",
    ];
    insta::assert_snapshot!(format_errors(&format!("{SITE}target.kind = 'eventbridge'\n"), &inputs));
}

#[test]
fn target_errors_match_snapshot() {
    let inputs = [
        "{ kind = 'htp' }",
        "{ kind = 'http', url = 'https://a.example' }",
        "{ kind = 'http', url.env = 'U', method = 'HEAD' }",
        "{ kind = 'http', url.env = 'U', method = 'GET', body = '1' }",
        "{ kind = 'http', url.env = 'U', body = '{{branch}}' }",
        "{ kind = 'http', url.env = 'U', headers = { 'a b' = '1' } }",
        "{ kind = 'http', url.env = 'U', headers.Host = 'a' }",
        "{ kind = 'http', url.env = 'U', headers.Content-Type = 'image/png' }",
        "{ kind = 'http', url.env = 'U', headers.Content-Type = 'text/plain' }",
        "{ kind = 'http', url.env = 'U', body = '1' }\nentity = [{ kind = 'a', paths = ['a'] }]",
        "{ kind = 'hook', url = 'https://a.example' }",
        "{ kind = 'hook', url.env = 'U' }\nconfirm.by = 'callback'",
        "{ kind = 'hook', url.env = 'U' }\npreviews = true",
        "{ kind = 'hook', url.env = 'U' }\nentity = [{ kind = 'a', paths = ['a'] }]",
        "{ kind = 'github-workflow', workflow = 'workflows/a.yml' }",
        "{ kind = 'github-workflow', workflow = 'a.yml', repo = 'acme/ci' }",
        "{ kind = 'github-workflow', workflow = 'a.yml' }\nconfirm.by = 'callback'",
        "{ kind = 'repository_dispatch', event_type = '' }",
        "{ kind = 'repository_dispatch', repo = 'acme/*' }",
        "{ kind = 'gitlab', project = 'a/b', trigger_token.env = 'T' }\nconfirm.by = 'run'",
        "{ kind = 'eventbridge', bus = '' }",
        "{ kind = 'eventbridge', source = 'aws.s3' }",
        "{ kind = 'command', argv = [] }",
    ];
    insta::assert_snapshot!(format_errors(&format!("{SITE}target = "), &inputs));
}

#[test]
fn rules_file_errors_match_snapshot() {
    let config = Config::parse("router.rules = 'webhooks.rules'").unwrap();
    let errors = [None, Some("DROP now"), Some("QUEUE q RETENTION 367 DAYS {}")]
        .map(|rules| config.clone().with_rules(rules).unwrap_err().to_string());
    insta::assert_snapshot!(errors.join("\n\n"));
}
