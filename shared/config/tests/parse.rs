#![cfg(test)]

use std::time::Duration;

use headsync_config::{Config, Secret};
use headsync_model::SourceId;

const MINIMAL_CONFIG: &str = r#"[github]
token = { env = "GITHUB_TOKEN" }

[[site]]
name = "docs"
repo = "Acme/Docs"
target = { kind = "http", url = "https://builder.example", secret = { env = "DEPLOY_SECRET" } }
"#;

fn get_parse_error(text: &str) -> String {
    Config::parse(text).unwrap_err().to_string()
}

#[test]
fn defaults_are_as_documented() {
    let config = Config::parse(MINIMAL_CONFIG).unwrap();
    let site = config.sites.get("docs").unwrap();
    assert_eq!(config.github.as_ref().unwrap().api_url.as_str(), "https://api.github.com/");
    assert_eq!((config.reconcile.interval, config.reconcile.budget.get()), (Duration::from_secs(60), 200));
    assert_eq!((site.debounce, site.max_wait), (Duration::from_secs(2), Duration::from_mins(7)));
    assert_eq!((site.retry.attempts.get(), site.retry.first_delay), (5, Duration::from_secs(10)));
    assert_eq!((site.retry.max_delay, site.target.get_timeout()), (Duration::from_hours(1), Duration::from_secs(30)));
}

#[test]
fn bom_and_crlf_do_not_change_the_result() {
    let windows_text = format!("\u{feff}{}\r\n\r\n", MINIMAL_CONFIG.replace('\n', "\r\n"));
    let parse_to_debug_text =
        |text| Config::parse(text).map(|config| format!("{:?} {:?}", config.github, config.sites.get("docs")));
    assert_eq!(parse_to_debug_text(&windows_text).unwrap(), parse_to_debug_text(MINIMAL_CONFIG).unwrap());
}

#[test]
fn repos_match_in_any_letter_case_and_by_pattern() {
    let build_site =
        |name, repo| MINIMAL_CONFIG.split_once("\n\n").unwrap().1.replace("\"docs\"", name).replace("Acme/Docs", repo);
    let text = [
        MINIMAL_CONFIG.into(),
        build_site("'owner'", "acme/*"),
        build_site("'all'", "*/*"),
        build_site("'some'", "acme/d*"),
    ]
    .concat();
    let config = Config::parse(&text).unwrap();
    let find_site_names =
        |name| config.sites.find_by_repo(SourceId::GITHUB, name).map(|site| site.name.as_str()).collect::<Vec<_>>();
    assert_eq!(find_site_names("ACME/docs"), ["docs", "owner", "some", "all"]);
    assert_eq!(find_site_names("acme/shop"), ["owner", "all"]);
    assert_eq!(find_site_names("acme-labs/docs"), ["all"]);
}

#[test]
fn unknown_key_error_has_line_number_and_suggestion() {
    let message = get_parse_error(&format!("{MINIMAL_CONFIG}debunce = \"2s\"\n"));
    assert!(message.starts_with("line 8: unknown key `debunce`"), "{message}");
    assert!(message.ends_with("did you mean `debounce`?"), "{message}");

    let table = "[site.target]\nkind = \"command\"\nargv = [\"true\"]\ntimeuot = \"1s\"\n";
    let message = get_parse_error(&format!("{}{table}", MINIMAL_CONFIG.split("target =").next().unwrap()));
    assert!(message.starts_with("line 10: ") && message.ends_with("did you mean `timeout`?"), "{message}");
}

#[test]
fn inline_secret_is_rejected_and_not_quoted() {
    for reference in [r#"{ env = "GITHUB_TOKEN" }"#, r#"{ env = "DEPLOY_SECRET" }"#] {
        let message = get_parse_error(&MINIMAL_CONFIG.replace(reference, "\"ghp_hunter2\""));
        assert!(message.contains("cannot be written inline") && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn several_webhook_secrets_may_be_listed() {
    let text = MINIMAL_CONFIG.replace("\n\n", "\nwebhook_secret = [{ env = \"OLD\" }, { ssm = \"/new\" }]\n\n");
    let github = Config::parse(&text).unwrap().github.unwrap();
    assert_eq!(github.webhook_secrets, [Secret::Env("OLD".into()), Secret::Ssm("/new".into())]);
}

#[test]
fn uppercase_m_means_minutes() {
    let config = Config::parse(&format!("{MINIMAL_CONFIG}max_wait = \"9M\"")).unwrap();
    assert_eq!(config.sites.get("docs").unwrap().max_wait, Duration::from_mins(9));
}

#[test]
fn invalid_value_error_names_its_cause() {
    let site = MINIMAL_CONFIG.split_once("\n\n").unwrap().1;
    let excess_sites: String = (0..201).map(|n| site.replace("\"docs\"", &format!("\"s{n}\""))).collect();
    for (text, expected) in [
        (format!("{MINIMAL_CONFIG}debounce = 2"), "a duration in quotes"),
        (format!("{MINIMAL_CONFIG}debounce = \"soon\""), "a duration in quotes"),
        (format!("{MINIMAL_CONFIG}debounce = \"8m\""), "longer than `max_wait`"),
        (format!("{MINIMAL_CONFIG}max_wait = \"999years\""), "too long"),
        (format!("{MINIMAL_CONFIG}branch = \"a..b\""), "not a valid branch name"),
        (format!("{MINIMAL_CONFIG}retry = {{ attempts = 0 }}"), "nonzero"),
        (format!("{MINIMAL_CONFIG}[reconcile]\ninterval = \"500ms\""), "the minimum is 1s"),
        (format!("{MINIMAL_CONFIG}{site}"), "two sites are named `docs`"),
        (format!("[github]\n{excess_sites}"), "already has 200 sites"),
        (site.into(), "needs a [github] table"),
        (MINIMAL_CONFIG.replace("Acme/Docs", "https://github.com/acme/docs"), "not a URL"),
        (MINIMAL_CONFIG.replace("\"docs\"", "\"my docs\""), "not a valid site name"),
        (MINIMAL_CONFIG.replace("https://builder", "ftp://builder"), "must start with http"),
        (MINIMAL_CONFIG.replace("\"http\"", "\"htp\""), "did you mean `http`?"),
        (MINIMAL_CONFIG.replace("[github]", "[github]\napi_url = \"http://ghe.example\""), "must use https"),
        (MINIMAL_CONFIG.replace("[github]", "[github]\napp_id = 1"), "either `token`, or both"),
        (" ".repeat(headsync_config::MAX_CONFIG_BYTES + 1), "larger than 32 MiB"),
    ] {
        let message = get_parse_error(&text);
        assert!(message.contains(expected), "expected {expected:?} in {message:?}");
    }
}

#[test]
fn unsupported_target_setting_error_names_its_cause() {
    let hook = "kind = 'hook', url.env = 'HOOK'";
    let http = "kind = 'http', url = 'https://b.example', secret.env = 'S'";
    let gitlab = "kind = 'gitlab', project = 'a/b', trigger_token.env = 'T'";
    for (target, keys, expected) in [
        ("kind = 'hook', url = 'https://hooks.example/abc'", "", "a hook's URL is a secret"),
        (hook, "confirm.by = 'callback'", "confirm by `probe`"),
        (hook, "confirm = { by = 'run', cancel_superseded = true }", "no run to poll or cancel"),
        (hook, "confirm = { by = 'probe', url = 'docs.example' }", "the probe's `url` is not a URL"),
        (hook, "limit.rate = 'often'", "not a rate such as"),
        (hook, "limit.rate = '600/m'", "at most 100 starts"),
        (hook, "limit.concurrency = 0", "from 1 to 250"),
        (gitlab, "confirm.by = 'run'", "needs the target's `api_token`"),
        (gitlab, "confirm.by = 'callback'", "pass {{callback_url}}"),
        ("kind = 'github-workflow', workflow = '.github/workflows/a.yml'", "", "a file name without a directory"),
        ("kind = 'http', url = 'https://b.example'", "", "needs a `secret`"),
        (&format!("{http}, body = '{{{{shaa}}}}'"), "", "did you mean `sha`?"),
        (&format!("{http}, body = '[{{{{branch}}}}]'"), "", "each variable inside quotes"),
        (&format!("{http}, headers.Idempotency-Key = 'x'"), "", "sets the header Idempotency-Key itself"),
        (&format!("{http}, method = 'GET', body = '1'"), "", "`body` cannot be set when `method` is GET"),
    ] {
        let message = get_parse_error(&format!(
            "{}target = {{ {target} }}\n{keys}",
            MINIMAL_CONFIG.split("target =").next().unwrap()
        ));
        assert!(message.contains(expected), "expected {expected:?} in {message:?}");
    }
}

#[test]
fn paths_match_by_segment_and_capture_their_keys() {
    for (pattern, path, captures) in [
        ("a/*", "a/b", Some(&[][..])),
        ("a/*", "a/b/c", None),
        ("a/**", "a/b/c", Some(&[])),
        ("a/**", "a", None),
        ("./a/", "a/b", Some(&[])),
        ("**.md", "a/b.md", Some(&[])),
        ("**/b/**/c", "b/c", Some(&[])),
        ("app/[slug]/*.tsx", "app/s/page.tsx", None),
        ("app/[slug]/*.tsx", "app/[slug]/page.tsx", Some(&[])),
        ("{user}/**/{post}.{lang}.md", "zoë/x/y/hé.fr.md", Some(&["zoë", "hé", "fr"])),
        ("{post}.md", ".md", None),
    ] {
        let glob = headsync_config::Glob::try_from(pattern.to_owned()).unwrap();
        assert_eq!(
            glob.match_captures(&path.split('/').collect::<Vec<_>>()).as_deref(),
            captures,
            "{pattern} on {path}"
        );
    }
}

#[test]
fn path_entity_and_preview_errors_name_their_cause() {
    let build_entity =
        |kind, after| format!("[[site.entity]]\nkind = '{kind}'\npaths = ['{{a}}']\nafter = [{after}]\n");
    for (keys, expected) in [
        ("paths = ['*.{js,ts}']".into(), "one pattern for each"),
        (r"paths = ['docs\**']".into(), "with `/`"),
        (build_entity("post", "'autor'") + &build_entity("author", ""), "did you mean `author`?"),
        (build_entity("a", "'b'") + &build_entity("b", "'a'"), "a cycle among `a`, `b`"),
        (format!("confirm.by = 'callback'\n{}", build_entity("a", "")), "confirmed by each request's response"),
        ("fork_previews = true".into(), "needs `previews = true`"),
        ("previews = true\nconfirm = { by = 'probe', url = 'https://a.example' }".into(), "needs {{pull_request}}"),
    ] {
        let message = get_parse_error(&format!("{MINIMAL_CONFIG}{keys}"));
        assert!(message.contains(expected), "expected {expected:?} in {message:?}");
    }
    let hook = format!(
        "{}previews = true\ntarget = {{ kind = 'hook', url.env = 'H' }}",
        MINIMAL_CONFIG.split("target =").next().unwrap()
    );
    assert!(get_parse_error(&hook).contains("needs a target that receives"));
}

#[test]
fn outbound_check_allows_only_public_and_listed_addresses() {
    let outbound = Config::parse("outbound.allow = ['10.1.0.0/16', 'fd00::1']").unwrap().outbound;
    let is_allowed =
        |host: &str| outbound.check_url(&headsync_config::parse_http_url(&format!("http://{host}/")).unwrap()).is_ok();
    let rejected_hosts = "127.0.0.1 2130706433 0x7f.1 0 10.2.0.1 169.254.0.7 100.64.0.1 192.168.1.1 255.255.255.255 localhost. \
                   a.localhost [::1] [::] [::ffff:127.0.0.1] [64:ff9b::7f00:1] [2002:7f00:1::] [fe80::1] [fd00::2]";
    assert_eq!(rejected_hosts.split(' ').find(|host| is_allowed(host)), None);
    assert!(["10.1.2.3", "[fd00::1]", "1.2.3.4", "[2600::1]", "ci.example"].into_iter().all(is_allowed));
    assert!(get_parse_error("outbound.allow = ['ci.example:8080']").contains("a port is not allowed"));
}

#[test]
fn exceeded_limit_is_named_in_the_error() {
    let prefix = MINIMAL_CONFIG.split("target =").next().unwrap();
    let site = MINIMAL_CONFIG.split_once("\n\n").unwrap().1;
    let concatenate = |count, build_item: &dyn Fn(usize) -> String| (0..count).map(build_item).collect::<String>();
    let patterns =
        concatenate(1001, &|n| site.replace("\"docs\"", &format!("'s{n}'")).replace("Docs", &format!("{n}-*")));
    let inputs = concatenate(25, &|n| format!(", i{n} = ''"));
    let paths = concatenate(101, &|n| format!("'{n}/{{k}}',"));
    for (text, expected) in [
        (format!("[github]\n{patterns}"), "1000 patterns"),
        (format!("{MINIMAL_CONFIG}width = 257"), "from 1 to 256"),
        (format!("{MINIMAL_CONFIG}entity = [{{ kind = 'a', paths = [{paths}] }}]"), "at most 100 patterns"),
        (
            format!(
                "{prefix}target = {{ kind = 'github-workflow', workflow = 'a', inputs = {{ sha = '{{{{sha}}}}'{inputs} }} }}"
            ),
            "at most 25",
        ),
        (
            format!("{prefix}target = {{ kind = 'repository_dispatch', event_type = '{}' }}", "x".repeat(101)),
            "1 to 100",
        ),
    ] {
        assert!(get_parse_error(&text).contains(expected), "expected {expected:?} in {:?}", get_parse_error(&text));
    }
    for (rules, expected) in [
        ("QUEUE q RETENTION LAST 10001 {\n DROP\n}".into(), "LAST 10000"),
        ("QUEUE q RETENTION 367 DAYS {\n DROP\n}".into(), "366 DAYS"),
        (" ".repeat((4 << 20) + 1), "at most 4 MiB"),
        (format!("LOG a\n$a{}: 1", ".a".repeat(64)), "at most 64 keys"),
        ("$a:matches (a{1000}){1000}".into(), "size limit"),
    ] {
        let config = Config::parse("[github]\nwebhook_secret.env = 'S'\n[router]\nrules = 'r'").unwrap();
        let message = config.with_rules(Some(&rules)).unwrap_err().to_string();
        assert!(message.contains(expected), "expected {expected:?} in {message:?}");
    }
}

#[test]
fn stored_rules_skip_the_checks_for_new_input() {
    let text = "[router]\nrules = 'r'";
    let rules = Some("$title: draft\u{200b}\nDROP");
    assert!(Config::parse(text).unwrap().with_rules(rules).is_err());
    assert!(Config::parse_stored(text, rules).unwrap().rules.is_some());
}
