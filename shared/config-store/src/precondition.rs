//! Conditional changes, as HTTP's `If-Match` and `If-None-Match` define them.

use headsync_model::compute_stable_hash;
use headsync_storage::Error;

#[derive(Clone, Debug, PartialEq)]
pub enum EntityTags {
    /// `*`
    Any,
    /// Each tag includes its quotes.
    List(Vec<String>),
}

impl EntityTags {
    fn contains(&self, etag: Option<&str>) -> bool {
        etag.is_some_and(|etag| match self {
            Self::Any => true,
            Self::List(tags) => tags.iter().any(|tag| tag == etag),
        })
    }
}

/// The default permits every change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Precondition {
    pub if_match: Option<EntityTags>,
    pub if_none_match: Option<EntityTags>,
}

impl Precondition {
    /// Whether one change can make the precondition of a concurrent, equal request false.
    pub(crate) fn is_exclusive(&self) -> bool {
        matches!(self.if_match, Some(EntityTags::List(_))) || self.if_none_match.is_some()
    }

    /// `etag` is `None` if `resource` does not exist.
    pub(crate) fn check_etag(&self, resource: &str, etag: Option<&str>) -> Result<(), Error> {
        let header = if self.if_match.as_ref().is_some_and(|tags| !tags.contains(etag)) {
            "If-Match"
        } else if self.if_none_match.as_ref().is_some_and(|tags| tags.contains(etag)) {
            "If-None-Match"
        } else {
            return Ok(());
        };
        let state = etag.map_or("does not exist".into(), |etag| format!("exists with the ETag {etag}"));
        Err(Error::PreconditionFailed(format!("the condition in {header} is false: {resource} {state}")))
    }
}

pub(crate) fn format_etag(id: u64) -> String {
    format!("\"{id:016x}\"")
}

/// `None` for the empty `json` of a site that does not exist.
pub fn compute_site_etag(json: &str) -> Option<String> {
    (!json.is_empty()).then(|| format_etag(compute_stable_hash(json)))
}
