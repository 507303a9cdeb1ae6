//! Rewrites the errors of deserializers, whose text names Rust types and may quote a secret.

use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::error::Category;

use crate::error::HttpError;

const UNSIGNED_INTEGER: &str = "a non-negative integer within its range";

/// `noun` is what the request calls a named value, such as `field`.
pub(crate) fn describe_decode_error<E: Display>(noun: &str, error: &serde_path_to_error::Error<E>) -> String {
    let text = error.inner().to_string();
    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    let path = error.path().to_string();
    let path = path.trim_start_matches('.');
    let subject = if path.is_empty() { "the request".to_owned() } else { format!("the {noun} `{path}`") };
    let qualify_field = |prefix| {
        let field = cause.strip_prefix(prefix)?.split('`').nth(1)?;
        let has_field = path.is_empty() || path.rsplit('.').next() == Some(field);
        Some(if path.is_empty() {
            field.to_owned()
        } else if has_field && prefix == "unknown field" {
            path.to_owned()
        } else {
            format!("{path}.{field}")
        })
    };
    let expected = cause.rsplit_once(", expected ").map(|(_, expected)| describe_expected_type(expected));

    if let Some(field) = qualify_field("missing field") {
        format!("the {noun} `{field}` is required")
    } else if let Some(field) = qualify_field("duplicate field") {
        format!("the {noun} `{field}` occurs more than once")
    } else if let Some(field) = qualify_field("unknown field") {
        let hint = expected.map(|expected| format!(": use {expected}")).unwrap_or_default();
        format!("the {noun} `{field}` is unknown{hint}")
    } else if let Some(expected) = expected.or_else(|| describe_parse_error(cause)) {
        format!("{subject} must be {expected}")
    } else if cause.starts_with("data did not match") {
        format!("{subject} has none of its permitted forms")
    } else {
        format!("{subject} is invalid: {cause}")
    }
}

fn describe_expected_type(expected: &str) -> &str {
    let is_object = ["struct ", "a map", "internally tagged"].iter().any(|prefix| expected.starts_with(prefix));
    match expected {
        "u8" | "u16" | "u32" | "u64" | "usize" => UNSIGNED_INTEGER,
        "i32" | "i64" => "an integer within its range",
        "a sequence" => "an array",
        "variant identifier" | "path string" => "a string",
        _ if is_object => "an object",
        _ => expected,
    }
}

/// For the errors of `str::parse`, which a query's deserializer passes on.
fn describe_parse_error(cause: &str) -> Option<&'static str> {
    if cause.starts_with("provided string was not") {
        return Some("`true` or `false`");
    }
    let prefixes = ["invalid digit", "cannot parse integer", "number too large"];
    prefixes.iter().any(|prefix| cause.starts_with(prefix)).then_some(UNSIGNED_INTEGER)
}

pub(crate) fn decode_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, HttpError> {
    let to_syntax_error = |error: &serde_json::Error| {
        let (line, column) = (error.line(), error.column());
        HttpError::bad_request(format!("the body is malformed: it is not valid JSON at line {line}, column {column}"))
    };
    let mut deserializer = serde_json::Deserializer::from_slice(bytes);
    let value =
        serde_path_to_error::deserialize(&mut deserializer).map_err(|error| match error.inner().classify() {
            Category::Data => HttpError::bad_request(describe_decode_error("field", &error)),
            _ => to_syntax_error(error.inner()),
        })?;
    deserializer.end().map_err(|error| to_syntax_error(&error))?;
    Ok(value)
}

pub(crate) fn decode_value<T: DeserializeOwned>(value: &Value) -> Result<T, HttpError> {
    serde_path_to_error::deserialize(value)
        .map_err(|error| HttpError::bad_request(describe_decode_error("field", &error)))
}
