//! Hides the inline text of a site's definition that may hold a credential.

use serde_json::Value;

const REPLACEMENT: &str = "***";

/// The keys whose inline text is sent to a target.
const PAYLOAD_KEYS: [&str; 7] = ["argv", "body", "env", "headers", "inputs", "parameters", "variables"];

/// Keeps the references to secrets, and the scheme and the host of each URL.
pub(super) fn redact_definition(definition: &mut Value) {
    for pointer in ["/target", "/confirm", "/preview/target", "/preview/confirm"] {
        let Some(Value::Object(fields)) = definition.pointer_mut(pointer) else { continue };
        for (key, value) in fields {
            match value {
                Value::String(url) if key == "url" => *url = redact_url(url),
                _ if !PAYLOAD_KEYS.contains(&key.as_str()) => {}
                Value::Array(items) => items.iter_mut().for_each(redact_text),
                Value::Object(entries) => entries.values_mut().for_each(redact_text),
                _ => redact_text(value),
            }
        }
    }
}

fn redact_text(value: &mut Value) {
    if value.is_string() {
        *value = REPLACEMENT.into();
    }
}

/// `url` is a template, which a URL parser may reject.
fn redact_url(url: &str) -> String {
    let Some((scheme, remainder)) = url.split_once("://") else { return REPLACEMENT.into() };
    let authority = remainder.split(['/', '\\', '?', '#']).next().unwrap_or_default();
    let host = authority.rsplit('@').next().unwrap_or_default();
    if host == remainder { url.to_owned() } else { format!("{scheme}://{host}/{REPLACEMENT}") }
}
