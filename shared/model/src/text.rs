//! Prepares external text for storage in a record.

use std::error::Error;
use std::hash::Hasher;

/// The size limit of an error, a message or a link in a record.
pub const MAX_TEXT_BYTES: usize = 1000;

pub fn truncate_text(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
}

/// FNV-1a, because the value is stored and the standard hasher may change between Rust releases.
pub fn compute_stable_hash(text: &str) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(text.as_bytes());
    hasher.finish()
}

/// The message of the innermost source of `error`, which for a network error is the most specific.
pub fn describe_root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
