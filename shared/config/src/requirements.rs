//! A site's `require`: the conditions that a commit must meet before it is deployed.

use std::fmt;
use std::time::Duration;

use serde::Deserialize;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Deserializer, Error, SeqAccess, Visitor};

use crate::duration;
use crate::name::deserialize_optional_site_name;
use crate::text_list::check_text_list;

/// The prefix of the default names of headsync's own commit statuses.
pub const OWN_STATUS_PREFIX: &str = "headsync/";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = r#"a table such as { checks = ["build"], approval = true }"#)]
pub struct Requirements {
    #[serde(deserialize_with = "deserialize_checks")]
    pub checks: Option<RequiredChecks>,
    /// The site that must have confirmed the commit.
    #[serde(deserialize_with = "deserialize_optional_site_name")]
    pub site: Option<String>,
    /// The minimum time since `site` confirmed the commit.
    #[serde(deserialize_with = "duration::deserialize_nonnegative")]
    pub soak: Duration,
    pub approval: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RequiredChecks {
    /// Every check that the commit has, except headsync's own statuses.
    All,
    /// Sorted, distinct and not empty.
    Named(Vec<String>),
}

impl Requirements {
    pub fn is_empty(&self) -> bool {
        self.checks.is_none() && self.site.is_none() && !self.approval
    }

    /// Empty unless the checks are required by name.
    pub fn get_check_names(&self) -> &[String] {
        match &self.checks {
            Some(RequiredChecks::Named(names)) => names,
            _ => &[],
        }
    }

    /// The result is hashed, so it must not change between releases.
    pub(crate) fn describe(&self) -> String {
        let checks = (self.checks.is_some(), self.get_check_names());
        serde_json::json!([checks, self.site, self.soak.as_secs_f64(), self.approval]).to_string()
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if self.site.is_none() && !self.soak.is_zero() {
            return Err("`require.soak` is the time since another site confirmed the commit: \
                 name that site in `require.site`"
                .into());
        }
        match self.get_check_names().iter().find(|name| name.starts_with(OWN_STATUS_PREFIX)) {
            Some(name) => Err(describe_own_status(name)),
            None => Ok(()),
        }
    }
}

pub(crate) fn describe_own_status(check_name: &str) -> String {
    format!(
        "the required check {check_name:?} is a status of headsync's own, which never counts: \
         remove it, and use `require.site` to wait for another site"
    )
}

fn deserialize_checks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<RequiredChecks>, D::Error> {
    deserializer.deserialize_any(ChecksVisitor)
}

struct ChecksVisitor;

impl<'de> Visitor<'de> for ChecksVisitor {
    type Value = Option<RequiredChecks>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(r#"true, false or a list of check names, such as ["build"]"#)
    }

    fn visit_bool<E: Error>(self, is_required: bool) -> Result<Self::Value, E> {
        Ok(is_required.then_some(RequiredChecks::All))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, seq: A) -> Result<Self::Value, A::Error> {
        let mut names = Vec::<String>::deserialize(SeqAccessDeserializer::new(seq))?;
        if names.is_empty() {
            return Err(A::Error::custom("`require.checks` is empty: name a check, or write `checks = true` for all"));
        }
        check_text_list("require.checks", &names).map_err(A::Error::custom)?;
        names.sort();
        names.dedup();
        Ok(Some(RequiredChecks::Named(names)))
    }
}
