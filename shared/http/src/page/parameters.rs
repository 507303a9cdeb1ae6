//! The fields of a query or a form. Its errors are written for the person who followed the link.

use std::str::FromStr;

use axum::body::Body;
use headsync_app::RolloutSelector;

use crate::body::read_body;
use crate::error::HttpError;

/// Values are trimmed, and an empty value counts as absent.
pub(super) struct Parameters(Vec<(String, String)>);

impl Parameters {
    pub fn from_bytes(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub async fn read_form(body: Body, max_bytes: usize) -> Result<Self, HttpError> {
        Ok(Self::from_bytes(&read_body(body, max_bytes).await?.bytes))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.trim())).filter(|(_, value)| !value.is_empty())
    }

    /// The value as it was sent.
    pub fn get_raw(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub fn get_all(&self, name: &str) -> Vec<&str> {
        self.iter().filter(|(key, _)| *key == name).map(|(_, value)| value).collect()
    }

    pub fn get_required(&self, name: &str) -> Result<&str, HttpError> {
        self.get(name).ok_or_else(|| HttpError::bad_request(format!("The request has no value for `{name}`.")))
    }

    /// `expected` describes a valid value, as in "a number".
    pub fn parse<T: FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>, HttpError> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let create_error = |_| HttpError::bad_request(format!("`{name}` must be {expected}, but it is {value:?}."));
        value.parse().map(Some).map_err(create_error)
    }

    pub fn parse_selector(&self) -> Result<RolloutSelector, HttpError> {
        let pr = self.parse("pr", "the number of a pull request")?;
        Ok(RolloutSelector { repo: self.get("repo").map(str::to_owned), pr })
    }
}
