use headsync_rules::{
    DEFAULT_QUEUE, Effect, EffectResult, EvaluationOptions, EvaluationResult, OutputLine, Rules, Webhook,
};
use serde_json::Value;

/// Every response body is `{"n": 1}`. A request fails if its URL contains `fail`, and the response has a
/// JSON Content-Type if the URL contains `json`.
pub fn evaluate_rules(rules: &Rules, webhook: &Webhook, variables: &Value) -> (EvaluationResult, Vec<Effect>) {
    let mut effects = Vec::new();
    let mut resolve_effect = |effect: &Effect| {
        effects.push(effect.clone());
        let url = if let Effect::Http(request) = effect { request.destination.url.as_str() } else { "" };
        let error = url.contains("fail").then(|| "500".into());
        let content_type = url.contains("json").then(|| "application/json".into());
        Some(EffectResult { error, content_type, body: Some(r#"{"n": 1}"#.into()) })
    };
    let get_variable = |name: &str| variables[name].as_str().map(String::from);
    let options = EvaluationOptions {
        queue_name: DEFAULT_QUEUE,
        is_dry_run: false,
        is_trace_enabled: false,
        secrets: &[],
        get_variable: &get_variable,
        resolve_effect: &mut resolve_effect,
    };
    (rules.evaluate(webhook, options), effects)
}

pub fn run_rules(rules: &str, payload: &str) -> (EvaluationResult, Vec<Effect>) {
    let headers = [
        ("Host", "us"),
        ("Content-Type", "application/json"),
        ("Connection", "X-Hop"),
        ("X-Hop", "1"),
        ("X-Sig", "abc"),
    ];
    let webhook = Webhook::new(headers.map(|(name, value)| (name.into(), value.into())), payload, None).unwrap();
    let variables = serde_json::json!({ "BASE": "http://10.0.0.1/a%20b", "AWS_SECRET_ACCESS_KEY": "key" });
    evaluate_rules(&Rules::parse(rules).unwrap_or_else(|error| panic!("{error}")), &webhook, &variables)
}

pub fn get_logs(evaluation: &EvaluationResult) -> Vec<&str> {
    evaluation
        .output
        .iter()
        .filter_map(|line| if let OutputLine::Log(text) = line { Some(text.as_str()) } else { None })
        .collect()
}
