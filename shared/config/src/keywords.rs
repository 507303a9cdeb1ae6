//! Ignores the letter case of keywords, as in `kind = "GitLab"`. serde cannot do that for the tag of an enum.

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue, Deserializer, Error};

/// The keys whose value is a keyword, relative to the file or to a site.
const KEYWORD_PATHS: [&[&str]; 14] = [
    &["source", "kind"],
    &["notification", "format"],
    &["inbound", "proxy_header"],
    &["reconcile", "strategy"],
    &["first_sight"],
    &["previews"],
    &["target", "kind"],
    &["target", "sigv4"],
    &["confirm", "by"],
    &["report", "as"],
    &["preview", "target", "kind"],
    &["preview", "target", "sigv4"],
    &["preview", "confirm", "by"],
    &["preview", "report", "as"],
];

/// `text` is a part of a configuration file, or the keys of one site.
pub fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    let mut table = DeTable::parse(text)?;
    for path in KEYWORD_PATHS {
        lowercase_value(table.get_mut(), path[0], &path[1..]);
        lowercase_value(table.get_mut(), "site", path);
    }
    T::deserialize(Deserializer::from(table))
}

/// `path` is relative to the value of `key`, or to each of its elements if that is an array.
fn lowercase_value(table: &mut DeTable, key: &str, path: &[&str]) {
    let Some(value) = table.get_mut(key) else { return };
    let elements = match value.get_mut() {
        DeValue::Array(array) => array.as_mut(),
        _ => std::slice::from_mut(value),
    };
    for element in elements {
        match (element.get_mut(), path) {
            (DeValue::String(text), []) => text.to_mut().make_ascii_lowercase(),
            (DeValue::Table(table), [key, path @ ..]) => lowercase_value(table, key, path),
            _ => {}
        }
    }
}
