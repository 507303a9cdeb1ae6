//! A site's `metadata`, which headsync stores and returns but never interprets.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

const MAX_METADATA_BYTES: usize = 8 << 10;

/// Keeps a response that embeds the metadata within the recursion limits of JSON parsers.
const MAX_METADATA_DEPTH: usize = 16;

/// An object as JSON text, which takes far less memory than its parsed form.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Metadata(Box<str>);

impl<'de> Deserialize<'de> for Metadata {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut value = Value::from(Map::deserialize(deserializer)?);
        value.sort_all_objects();
        let json = value.to_string();
        if json.len() > MAX_METADATA_BYTES {
            let length = json.len();
            return Err(D::Error::custom(format!(
                "`metadata` is {length} bytes of JSON; the limit is {MAX_METADATA_BYTES}"
            )));
        }
        if compute_depth(&value) > MAX_METADATA_DEPTH {
            return Err(D::Error::custom(format!("`metadata` is nested more than {MAX_METADATA_DEPTH} levels deep")));
        }
        Ok(Self(json.into()))
    }
}

fn compute_depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(compute_depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(compute_depth).max().unwrap_or(0),
        _ => 0,
    }
}
