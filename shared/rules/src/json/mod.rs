//! JSON that is parsed only as deep as a rule reads, preserves the text of numbers and the order of
//! members, and is cheap to clone.
//!
//! `serde_json::Value` does not fit: it parses the whole payload, rounds long numbers, is cloned deeply
//! and cannot record which text is untrusted.

mod convert;
mod size;
mod value;

pub(crate) use convert::{ConvertError, convert_text};
pub use value::JsonError;
pub(crate) use value::{Json, JsonType};
