//! DynamoDB's JSON form of an attribute.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};

pub(super) type Attributes = BTreeMap<String, AttributeValue>;

/// At most one field is set. None is set for a type that headsync does not use, so another program's attribute does
/// not make an item unreadable.
#[serde_with::skip_serializing_none]
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct AttributeValue {
    #[serde(rename = "S")]
    pub text: Option<String>,
    #[serde(rename = "N")]
    pub number: Option<String>,
    #[serde(rename = "B")]
    base64: Option<String>,
    #[serde(rename = "L")]
    pub list: Option<Vec<AttributeValue>>,
}

impl AttributeValue {
    pub fn decode_bytes(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.base64.as_ref()?).ok()
    }
}

pub(super) fn encode_text(text: impl Into<String>) -> AttributeValue {
    AttributeValue { text: Some(text.into()), ..AttributeValue::default() }
}

pub(super) fn encode_number(number: impl ToString) -> AttributeValue {
    AttributeValue { number: Some(number.to_string()), ..AttributeValue::default() }
}

pub(super) fn encode_bytes(bytes: &[u8]) -> AttributeValue {
    AttributeValue { base64: Some(BASE64_STANDARD.encode(bytes)), ..AttributeValue::default() }
}

pub(super) fn encode_text_list(texts: Vec<String>) -> AttributeValue {
    AttributeValue { list: Some(texts.into_iter().map(encode_text).collect()), ..AttributeValue::default() }
}

pub(super) fn build_attributes<const COUNT: usize>(pairs: [(&str, AttributeValue); COUNT]) -> Attributes {
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
