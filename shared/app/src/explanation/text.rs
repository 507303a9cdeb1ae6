//! The result of `headsync why`.

use headsync_model::Block;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Why a site is or is not live.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    /// The state of the site, in English.
    pub sentences: Vec<String>,
    /// What the operator can do next.
    pub next_step: String,
    /// Every closed gate of the five newest commits that the site's policy blocks, newest first. Absent if none is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<Block>,
}

impl Explanation {
    pub(super) fn new(sentence: impl Into<String>, next_step: impl Into<String>) -> Self {
        Self::from_sentences(vec![sentence.into()], next_step)
    }

    pub(super) fn from_sentences(sentences: Vec<String>, next_step: impl Into<String>) -> Self {
        Self { sentences, next_step: next_step.into(), blocks: Vec::new() }
    }
}
