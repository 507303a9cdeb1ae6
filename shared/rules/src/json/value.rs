//! The JSON value type.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use serde_json::value::RawValue;
use strum::EnumString;

use crate::json::size::{MAX_DEPTH, MAX_MEMBER_COUNT, has_too_many_members};
use crate::text::{TrackedText, Trust};

#[derive(Clone, Copy, Debug, PartialEq, EnumString)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum JsonType {
    String,
    Number,
    Boolean,
    Array,
    Object,
    Null,
}

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("is malformed: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("has more than {MAX_MEMBER_COUNT} object members")]
    TooManyMembers,
}

type Members = IndexMap<Box<str>, Json>;

#[derive(Clone, Debug)]
pub(crate) enum Json {
    Raw(Arc<RawJson>),
    /// `SET` creates `String` and `Object` values.
    String(Arc<TrackedText<'static>>),
    Object(Arc<Members>),
}

/// A range of a document that has been validated as JSON.
#[derive(Debug)]
pub(crate) struct RawJson {
    document: Arc<str>,
    span: Range<usize>,
    depth: u8,
    trust: Trust,
    members: OnceLock<Box<Members>>,
    rendered: OnceLock<Box<str>>,
}

impl RawJson {
    fn as_str(&self) -> &str {
        &self.document[self.span.clone()]
    }

    /// `raw_value` must be a slice of `self.document`.
    fn create_child(&self, raw_value: &RawValue) -> Json {
        let start = raw_value.get().as_ptr().addr() - self.document.as_ptr().addr();
        Json::from_span(Arc::clone(&self.document), start..start + raw_value.get().len(), self.depth + 1, self.trust)
    }

    fn render_cached(&self, render: fn(&str) -> String) -> &str {
        self.rendered.get_or_init(|| render(self.as_str()).into())
    }

    fn read_members(&self) -> serde_json::Result<Box<Members>> {
        let raw_members: IndexMap<Box<str>, &RawValue> = serde_json::from_str(self.as_str())?;
        Ok(Box::new(raw_members.into_iter().map(|(key, value)| (key, self.create_child(value))).collect()))
    }
}

impl Default for Json {
    fn default() -> Self {
        Self::Object(Arc::default())
    }
}

impl Json {
    fn from_span(document: Arc<str>, span: Range<usize>, depth: u8, trust: Trust) -> Self {
        Self::Raw(Arc::new(RawJson {
            document,
            span,
            depth,
            trust,
            members: OnceLock::new(),
            rendered: OnceLock::new(),
        }))
    }

    pub fn parse(document: Arc<str>, trust: Trust) -> Result<Self, JsonError> {
        if has_too_many_members(&document) {
            return Err(JsonError::TooManyMembers);
        }
        let span = document.len() - document.trim_ascii_start().len()..document.trim_ascii_end().len();
        if !document.trim_ascii_start().starts_with('{') {
            serde_json::from_str::<&RawValue>(&document)?;
            return Ok(Self::from_span(document, span, 0, trust));
        }
        // Reading an object's members validates the whole document, and nearly every evaluation needs them.
        let json = Self::from_span(document, span, 0, trust);
        if let Self::Raw(raw) = &json {
            _ = raw.members.set(raw.read_members()?);
        }
        Ok(json)
    }

    pub fn from_text(text: TrackedText) -> Self {
        Self::String(Arc::new(text.into_owned()))
    }

    pub fn get_type(&self) -> JsonType {
        match self {
            Self::String(_) => JsonType::String,
            Self::Object(_) => JsonType::Object,
            Self::Raw(raw) => match raw.as_str().as_bytes()[0] {
                b'"' => JsonType::String,
                b'{' => JsonType::Object,
                b'[' => JsonType::Array,
                b't' | b'f' => JsonType::Boolean,
                b'n' => JsonType::Null,
                _ => JsonType::Number,
            },
        }
    }

    pub fn get_members(&self) -> Option<&Members> {
        match self {
            Self::Object(members) => Some(members),
            Self::Raw(raw) if self.get_type() == JsonType::Object && raw.depth < MAX_DEPTH => {
                Some(raw.members.get_or_init(|| raw.read_members().unwrap_or_default()))
            }
            _ => None,
        }
    }

    /// Parses one element at a time: a parsed element takes up to 60 times the bytes of its text.
    pub fn iter_elements(&self) -> Option<impl Iterator<Item = Self>> {
        let Self::Raw(raw) = self else { return None };
        if raw.depth >= MAX_DEPTH {
            return None;
        }
        let mut remainder = raw.as_str().strip_prefix('[')?;
        Some(std::iter::from_fn(move || {
            let mut stream = serde_json::Deserializer::from_str(remainder).into_iter::<&RawValue>();
            // The closing bracket is a syntax error, which ends the iteration.
            let element = stream.next()?.ok()?;
            remainder = &remainder[stream.byte_offset()..].trim_ascii_start()[1..];
            Some(raw.create_child(element))
        }))
    }

    /// Returns the length of the source text, or 0 for a value that `SET` built.
    pub fn get_source_length(&self) -> usize {
        if let Self::Raw(raw) = self { raw.span.len() } else { 0 }
    }

    pub fn get(&self, keys: &[impl AsRef<str>]) -> Option<&Self> {
        keys.iter().try_fold(self, |json, key| json.get_members()?.get(key.as_ref()))
    }

    /// Sets the value at the path `keys`, creating missing parents. Returns the number of shared members
    /// that were copied, or `None`, with nothing changed, if a parent is not an object.
    pub fn set(&mut self, keys: &[impl AsRef<str>], value: Self) -> Option<usize> {
        let Some((key, rest)) = keys.split_first() else {
            *self = value;
            return Some(0);
        };
        let (members, copied_count) = self.get_members_mut()?;
        Some(copied_count + members.entry(key.as_ref().into()).or_default().set(rest, value)?)
    }

    pub fn retain(&mut self, should_retain: impl Fn(&str) -> bool) {
        // `get_members_mut` copies shared members, so call it only if a member will be removed.
        if self.get_members().is_some_and(|members| !members.keys().all(|key| should_retain(key)))
            && let Some((members, _)) = self.get_members_mut()
        {
            members.retain(|key, _| should_retain(key));
        }
    }

    /// Also returns the number of shared members that were copied.
    fn get_members_mut(&mut self) -> Option<(&mut Members, usize)> {
        let mut copied_count = 0;
        if !matches!(self, Self::Object(members) if Arc::strong_count(members) == 1) {
            let members = self.get_members()?.clone();
            copied_count = members.len();
            *self = Self::Object(Arc::new(members));
        }
        if let Self::Object(members) = self { Some((Arc::make_mut(members), copied_count)) } else { None }
    }

    /// Renders a string without quotes, and any other value as compact JSON.
    pub fn render(&self) -> TrackedText<'_> {
        match self {
            Self::String(text) => text.to_borrowed(),
            Self::Object(_) => {
                let mut text = String::new();
                self.write_json(&mut text);
                TrackedText::new(text, Trust::Untrusted)
            }
            Self::Raw(raw) => {
                let text = raw.as_str();
                let rendered = match self.get_type() {
                    JsonType::String if !text.contains('\\') => &text[1..text.len() - 1],
                    JsonType::String => raw.render_cached(unescape_string),
                    JsonType::Array | JsonType::Object => raw.render_cached(remove_whitespace),
                    _ => text,
                };
                TrackedText::new(Cow::Borrowed(rendered), raw.trust)
            }
        }
    }

    pub fn write_json(&self, output: &mut String) {
        match self {
            Self::String(text) => output.push_str(&quote_string(&text.text)),
            Self::Raw(raw) if self.get_type() == JsonType::String => output.push_str(raw.as_str()),
            Self::Raw(_) => output.push_str(&self.render().text),
            Self::Object(members) => {
                output.push('{');
                for (index, (key, value)) in members.iter().enumerate() {
                    output.extend([if index > 0 { "," } else { "" }, &quote_string(key), ":"]);
                    value.write_json(output);
                }
                output.push('}');
            }
        }
    }
}

pub(super) fn quote_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// An unpaired surrogate is valid JSON but not valid UTF-8, so a string that has one keeps its escapes.
fn unescape_string(json: &str) -> String {
    serde_json::from_str(json).unwrap_or_else(|_| json[1..json.len() - 1].into())
}

fn remove_whitespace(json: &str) -> String {
    let mut output = String::with_capacity(json.len());
    let mut is_in_string = false;
    let mut is_escaped = false;
    for character in json.chars() {
        if character == '"' && !is_escaped {
            is_in_string = !is_in_string;
        }
        is_escaped = character == '\\' && !is_escaped;
        if is_in_string || !character.is_ascii_whitespace() {
            output.push(character);
        }
    }
    output
}
