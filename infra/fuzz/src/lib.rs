//! Runs each of headsync's parsers, and uses the parsed value. No input may cause a panic or a hang.
//! `samples/` has valid inputs for each parser.

use headsync_config::{Config, Escaping, Glob, Site, Template};
use headsync_forge_http::webhook::WebhookFormat;
use headsync_github::webhook::{self, Signature};
use headsync_model::EventId;
use headsync_rules::{DEFAULT_QUEUE, EffectResult, EvaluationOptions, Rules, StopReason, Webhook};
use http::HeaderMap;
use jiff::Timestamp;
use serde_json::{Value, json};

pub struct Parser {
    pub name: &'static str,
    /// Returns whether the input was accepted.
    pub run_input: fn(&str) -> bool,
}

pub const PARSERS: [Parser; 12] = [
    Parser { name: "config", run_input: fuzz_config },
    Parser { name: "git", run_input: |text| headsync_git::parse_response(text.as_bytes()) },
    Parser { name: "gitea", run_input: |text| fuzz_forge_webhook(&headsync_gitea::webhook::Format, text) },
    Parser { name: "gitlab", run_input: |text| fuzz_forge_webhook(&headsync_gitlab::webhook::Format, text) },
    Parser { name: "glob", run_input: fuzz_glob },
    Parser { name: "id", run_input: fuzz_id },
    Parser { name: "policy", run_input: fuzz_policy },
    Parser { name: "rules", run_input: fuzz_rules },
    Parser { name: "source", run_input: fuzz_source },
    Parser { name: "spool", run_input: fuzz_spool },
    Parser { name: "template", run_input: fuzz_template },
    Parser { name: "webhook", run_input: fuzz_webhook },
];

fn fuzz_config(text: &str) -> bool {
    Config::parse(text).map_err(|error| error.to_string()).is_ok()
}

/// `text` is header lines, a blank line and a body.
fn fuzz_forge_webhook(format: &dyn WebhookFormat, text: &str) -> bool {
    let Some((head, body)) = text.split_once("\n\n") else { return false };
    let mut headers = HeaderMap::new();
    for (name, value) in head.lines().filter_map(|line| line.split_once(": ")) {
        if let (Ok(name), Ok(value)) = (name.parse::<http::HeaderName>(), value.parse()) {
            headers.append(name, value);
        }
    }
    // No sample contains either secret, or a signature that was made with it.
    for secret in ["plain-secret", "whsec_c2lnbmluZy10b2tlbg=="] {
        assert!(format.verify_request(secret, &headers, body.as_bytes(), Timestamp::UNIX_EPOCH).is_err());
    }
    format.get_delivery_id(&headers);
    format.parse_request(&headers, body.as_bytes()).is_ok()
}

/// `text` is a pattern, a line break and a path.
fn fuzz_glob(text: &str) -> bool {
    let Some((pattern, path)) = text.split_once('\n') else { return false };
    let Ok(glob) = serde_json::from_value::<Glob>(json!(pattern)) else { return false };
    if let Some(captures) = glob.match_captures(&path.split('/').collect::<Vec<_>>()) {
        assert_eq!(captures.len(), glob.capture_names.len());
        // A submodule, whose last segment is empty, also matches a pattern that continues inside it.
        let is_submodule = path.is_empty() || path.ends_with('/');
        let prefix = glob.get_common_prefix(&captures);
        assert!(path.starts_with(&prefix) || is_submodule && prefix.starts_with(path));
    }
    true
}

fn fuzz_id(text: &str) -> bool {
    let is_signature = Signature::parse(text.as_bytes()).is_some();
    let Some(id) = EventId::parse(text) else { return is_signature };
    id.get_arrival_time();
    assert_eq!(EventId::parse(&id.to_string()), Some(id));
    true
}

/// `text` is five lines: a tag pattern, a version range, a tag, a cron expression and a duration.
fn fuzz_policy(text: &str) -> bool {
    let Some([pattern, range, tag, cron, duration]) = <[&str; 5]>::try_from(text.lines().collect::<Vec<_>>()).ok()
    else {
        return false;
    };
    let keys = json!({
        "name": "a", "repo": "a/b", "target": { "kind": "eventbridge" }, "tag": pattern, "version": range,
        "freeze": [{ "cron": cron, "duration": duration, "timezone": "Australia/Lord_Howe" }],
    });
    let Ok(site) = serde_json::from_value::<Site>(keys) else { return false };
    site.get_tag_selector().and_then(|selector| selector.parse_version(tag));
    // In the half hour that Lord Howe Island repeats on 2027-04-04.
    let now = Timestamp::constant(1_806_765_000, 0);
    assert!(site.get_freeze_end(now).is_none_or(|end| end > now), "a freeze ends in the past");
    site.describe_policy().is_some()
}

fn fuzz_rules(text: &str) -> bool {
    let webhook = Webhook::from_spool(include_str!("../samples/spool/json")).expect("the sample is valid");
    match Rules::parse(text) {
        Ok(rules) => evaluates_to_end(&rules, &webhook),
        Err(error) => {
            assert!(error.to_string().ends_with('^'));
            false
        }
    }
}

/// `text` is a configuration with `[[source]]` tables.
fn fuzz_source(text: &str) -> bool {
    let Ok(config) = Config::parse(text).map_err(|error| error.to_string()) else { return false };
    for source in config.sources.iter().filter(|source| source.as_github().is_none()) {
        assert!(source.url.username().is_empty() && source.url.password().is_none(), "a source's URL has userinfo");
        let root_installation = source.id.get_root_installation();
        assert_eq!(config.sources.find_by_scoped_id(root_installation), Some(source));
    }
    true
}

fn fuzz_spool(text: &str) -> bool {
    let rules = Rules::parse(include_str!("../samples/rules/values")).expect("the sample is valid");
    Webhook::from_spool(text).is_ok_and(|webhook| evaluates_to_end(&rules, &webhook))
}

fn evaluates_to_end(rules: &Rules, webhook: &Webhook) -> bool {
    let response = EffectResult { error: None, content_type: Some("application/json".into()), body: Some("{}".into()) };
    let env = &|_: &str| Some("value".into());
    let answer = &mut |_: &_| Some(response.clone());
    let setting = EvaluationOptions {
        queue_name: DEFAULT_QUEUE,
        is_dry_run: false,
        is_trace_enabled: true,
        secrets: &[],
        get_variable: env,
        resolve_effect: answer,
    };
    rules.evaluate(webhook, setting).stop_reason == StopReason::Finished
}

fn fuzz_template(text: &str) -> bool {
    let Ok(template) = serde_json::from_value::<Template>(json!(text)) else { return false };
    let quoted = format!("\"{}\"", template.render(Escaping::Json, |_| "\"\\\n".into()));
    let is_quotable = !text.contains(|c: char| c.is_control() || c == '"' || c == '\\');
    assert!(
        !is_quotable || serde_json::from_str::<Value>(&quoted).is_ok(),
        "a rendered value broke out of its JSON string"
    );
    true
}

fn fuzz_webhook(body: &str) -> bool {
    let events = ["push", "pull_request", "repository", "installation"];
    let parse_as_each_event =
        |content_type| events.map(|event| webhook::Webhook::parse(event, content_type, body.as_bytes()).is_ok());
    ["application/json", "application/x-www-form-urlencoded"].map(parse_as_each_event).concat().contains(&true)
}
