//! Selects dead letters for a listing or a bulk retry.

use serde::Deserialize;
use utoipa::IntoParams;

use super::letter::{DeadLetter, DeadLetterKind};

/// A letter has to match every field that is set.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DeadLetterFilter {
    /// Only the letters of the site with this name.
    pub site: Option<String>,
    /// Only the letters of this repo, as `owner/name`.
    pub repo: Option<String>,
    /// Only the letters of this kind.
    #[param(inline)]
    pub kind: Option<DeadLetterKind>,
    /// Only the letters whose id, subject, site, repo, commit or error contains this text, in any letter case.
    pub search: Option<String>,
}

impl DeadLetterFilter {
    pub(super) fn matches_letter(&self, letter: &DeadLetter) -> bool {
        let is_same_repo = |repo: &String| letter.repo.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(repo));
        self.site.as_ref().is_none_or(|site| letter.site.as_ref() == Some(site))
            && self.repo.as_ref().is_none_or(is_same_repo)
            && self.kind.is_none_or(|kind| kind == letter.kind)
            && self.search.as_ref().is_none_or(|search| contains_text(letter, &search.to_lowercase()))
    }
}

fn contains_text(letter: &DeadLetter, lowercase_text: &str) -> bool {
    let optional_fields = [letter.site.as_deref(), letter.repo.as_deref(), letter.sha.as_ref().map(|sha| sha.as_str())];
    let fields = [letter.id.as_str(), &letter.subject, &letter.error];
    fields
        .into_iter()
        .chain(optional_fields.into_iter().flatten())
        .any(|field| field.to_lowercase().contains(lowercase_text))
}
