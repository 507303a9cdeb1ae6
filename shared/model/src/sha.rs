use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A full commit id in lower case: 40 hex digits, or 64 in a SHA-256 repo.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct Sha(String);

impl Sha {
    /// The length of git's shortest abbreviation.
    pub const SHORT_LENGTH: usize = 7;

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn as_short_str(&self) -> &str {
        &self.0[..Self::SHORT_LENGTH]
    }

    /// Whether `id` is this commit's id or a valid abbreviation of it, in either letter case.
    pub fn matches_abbreviation(&self, id: &[u8]) -> bool {
        id.len() >= Self::SHORT_LENGTH
            && self.0.as_bytes().get(..id.len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case(id))
    }

    /// A push that creates or deletes a branch has an all-zero id for the missing commit.
    pub fn is_zero(&self) -> bool {
        self.0.bytes().all(|digit| digit == b'0')
    }
}

impl TryFrom<String> for Sha {
    type Error = &'static str;

    fn try_from(mut text: String) -> Result<Self, Self::Error> {
        if !matches!(text.len(), 40 | 64) || !text.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err("a commit id is 40 or 64 hex digits");
        }
        text.make_ascii_lowercase();
        Ok(Self(text))
    }
}

impl fmt::Display for Sha {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
