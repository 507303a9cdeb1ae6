//! Text with `{{variables}}`, whose values are escaped for the output format.
//!
//! The parser is hand-written because the syntax has only substitution, and validation needs to know
//! which variables a template uses. A template engine would add logic that cannot be checked in advance.

use std::borrow::Cow;

use headsync_model::Payload;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::IntoDeserializer;

use crate::variable::{Variable, get_variable_value};

const URL_ENCODE_SET: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const HEADER_ENCODE_SET: &AsciiSet = &CONTROLS.add(b'%');

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Escaping {
    /// No escaping: the text is a separate value, which the request's encoder escapes.
    Text,
    /// A URL or a form.
    Url,
    Header,
    /// Inside a JSON string.
    Json,
    Markup,
    /// GitLab would expand `$NAME`.
    GitLabVariable,
}

impl Escaping {
    fn escape(self, value: &str) -> Cow<'_, str> {
        match self {
            Self::Text => value.into(),
            Self::Url => utf8_percent_encode(value, URL_ENCODE_SET).into(),
            Self::Header => utf8_percent_encode(value, HEADER_ENCODE_SET).into(),
            Self::Json => {
                let quoted = serde_json::Value::from(value).to_string();
                quoted[1..quoted.len() - 1].to_owned().into()
            }
            Self::Markup => {
                let entities = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&#39;")];
                entities.iter().fold(value.to_owned(), |text, (plain, entity)| text.replace(plain, entity)).into()
            }
            Self::GitLabVariable => value.replace('$', "$$").into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Template {
    /// Each variable, with the text before it.
    parts: Box<[(String, Variable)]>,
    suffix: String,
}

impl Template {
    pub fn render(&self, escaping: Escaping, get_value: impl Fn(Variable) -> String) -> String {
        let mut text = String::new();
        for (before, variable) in &self.parts {
            text.extend([before.as_str(), &escaping.escape(&get_value(*variable))]);
        }
        text + &self.suffix
    }

    pub fn render_payload(&self, payload: &Payload, escaping: Escaping) -> String {
        self.render(escaping, |variable| get_variable_value(payload, variable))
    }

    /// The result is hashed, so it must be equal for equal templates in every release.
    pub(crate) fn describe(&self) -> String {
        self.render(Escaping::Text, |variable| format!("{{{{{}}}}}", serde_json::json!(variable)))
    }

    pub fn is_literal(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn uses_variable(&self, variable: Variable) -> bool {
        self.parts.iter().any(|(_, used)| *used == variable)
    }

    /// Renders with placeholder values, for syntax checks. Only a variable that is always numeric renders as a number.
    pub fn render_sample(&self, escaping: Escaping) -> String {
        let get_placeholder =
            |variable| if matches!(variable, Variable::RepoId | Variable::Sequence) { "1" } else { "x" };
        self.render(escaping, |variable| get_placeholder(variable).into())
    }
}

impl From<Variable> for Template {
    fn from(variable: Variable) -> Self {
        Self { parts: [(String::new(), variable)].into(), suffix: String::new() }
    }
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut rest = text.as_str();
        while let Some((before, after_opening)) = rest.split_once("{{") {
            let (name, after) = after_opening.split_once("}}").ok_or("a `{{` has no matching `}}`")?;
            let variable = Variable::deserialize(name.trim().into_deserializer())
                .map_err(|error: serde::de::value::Error| error.to_string().replace("variant", "variable"))?;
            parts.push((before.to_owned(), variable));
            rest = after;
        }
        Ok(Self { parts: parts.into(), suffix: rest.to_owned() })
    }
}
