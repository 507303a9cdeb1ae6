//! A site's `previews` and `preview`.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, Unexpected, Visitor};

use crate::confirm::ConfirmationMethod;
use crate::report::Report;
use crate::target::Target;
use crate::template::Template;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum PreviewMode {
    #[default]
    Off,
    On,
    /// The site deploys no branch.
    Only,
}

/// The settings in which previews differ from production.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of settings for previews, which `previews` turns on")]
pub(crate) struct PreviewSettings {
    pub target: Option<Target>,
    pub confirm: Option<ConfirmationMethod>,
    pub report: Option<Report>,
    /// The URL of a deployed preview.
    pub url: Option<Template>,
    /// Whether the pull request gets a comment. `None` means that it does if `url` is set.
    pub comment: Option<bool>,
}

impl<'de> Deserialize<'de> for PreviewMode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PreviewModeVisitor)
    }
}

struct PreviewModeVisitor;

impl Visitor<'_> for PreviewModeVisitor {
    type Value = PreviewMode;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(r#"true, false or "only""#)
    }

    fn visit_bool<E: Error>(self, is_enabled: bool) -> Result<PreviewMode, E> {
        Ok(if is_enabled { PreviewMode::On } else { PreviewMode::Off })
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<PreviewMode, E> {
        if text == "only" { Ok(PreviewMode::Only) } else { Err(E::invalid_value(Unexpected::Str(text), &self)) }
    }
}
