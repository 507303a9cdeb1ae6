//! Bounds on the lists of strings in a site.

use serde::Deserialize;
use serde::de::{Deserializer, Error};

const MAX_ENTRY_COUNT: usize = 100;
const MAX_ENTRY_BYTES: usize = 255;

/// `key` names the list in an error.
pub(crate) fn check_text_list(key: &str, entries: &[String]) -> Result<(), String> {
    if entries.len() > MAX_ENTRY_COUNT {
        return Err(format!("`{key}` has {} entries, and the maximum is {MAX_ENTRY_COUNT}", entries.len()));
    }
    entries.iter().try_for_each(|entry| {
        if entry.trim().is_empty() {
            Err(format!("`{key}` has an empty entry: remove it"))
        } else if entry.len() > MAX_ENTRY_BYTES {
            Err(format!("`{key}` has an entry of {} bytes, and the maximum is {MAX_ENTRY_BYTES}", entry.len()))
        } else if entry.contains(char::is_control) {
            Err(format!("the entry {entry:?} of `{key}` has a control character: remove it"))
        } else {
            Ok(())
        }
    })
}

pub(crate) fn deserialize_skip_markers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    deserialize_text_list(deserializer, "skip_markers")
}

pub(crate) fn deserialize_exclusions<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    deserialize_text_list(deserializer, "exclude")
}

fn deserialize_text_list<'de, D: Deserializer<'de>>(deserializer: D, key: &str) -> Result<Vec<String>, D::Error> {
    let entries = Vec::deserialize(deserializer)?;
    check_text_list(key, &entries).map_err(D::Error::custom)?;
    Ok(entries)
}
