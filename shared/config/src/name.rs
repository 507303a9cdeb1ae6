//! Validates the names of sites, sources, notifications and refs.

use serde::Deserialize;
use serde::de::{Deserializer, Error};

pub(crate) fn deserialize_site_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    deserialize_name(deserializer, "site")
}

pub(crate) fn deserialize_optional_site_name<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<String>, D::Error> {
    deserialize_site_name(deserializer).map(Some)
}

pub(crate) fn deserialize_source_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    deserialize_name(deserializer, "source")
}

pub(crate) fn deserialize_notification_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    deserialize_name(deserializer, "notification")
}

fn deserialize_name<'de, D: Deserializer<'de>>(deserializer: D, table: &str) -> Result<String, D::Error> {
    let name = String::deserialize(deserializer)?;
    let is_valid = name.len() <= 100
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if is_valid {
        Ok(name)
    } else {
        Err(D::Error::custom(format!(
            "{name:?} is not a valid {table} name: use up to 100 letters, digits, `-`, `_` and `.`, starting with a letter or digit"
        )))
    }
}

pub(crate) fn deserialize_branch_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let name = text.strip_prefix("refs/heads/").unwrap_or(&text);
    if is_valid_ref_name(name) {
        Ok(Some(name.to_owned()))
    } else {
        Err(D::Error::custom(format!("{text:?} is not a valid branch name")))
    }
}

/// Whether `name` can be a branch or a tag, by the rules of `git check-ref-format`.
pub fn is_valid_ref_name(name: &str) -> bool {
    name.len() <= 255
        && !name.contains(|c: char| c.is_ascii_control() || " ~^:?*[\\".contains(c))
        && !name.contains("..")
        && !name.contains("@{")
        && !name.ends_with('.')
        && name
            .split('/')
            .all(|component| !component.is_empty() && !component.starts_with('.') && !component.ends_with(".lock"))
}
