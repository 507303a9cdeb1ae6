//! A site's `repo`: one name, or a pattern.

use std::fmt;

use headsync_model::SourceId;
use serde::Deserialize;
use serde::de::{Deserializer, Error};
use wildmatch::WildMatch;

use crate::source_kind::SourceKind;

/// Keeps a path within the limits of a store key.
const MAX_PATH_BYTES: usize = 500;

/// A repo's path on one source, in lower case unless the source's paths are case-sensitive.
/// `*` matches any sequence of characters, including `/`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct RepoSpec {
    text: String,
    pattern: Option<WildMatch>,
    /// The site's `exclude`, sorted.
    exclusions: Vec<RepoSpec>,
    source: SourceId,
    is_case_sensitive: bool,
}

impl RepoSpec {
    fn new(text: String, source: SourceId, is_case_sensitive: bool) -> Self {
        let pattern = text.contains('*').then(|| WildMatch::new(&text));
        Self { text, pattern, exclusions: Vec::new(), source, is_case_sensitive }
    }

    /// Validates and normalizes `text` according to the rules of `kind`.
    pub(crate) fn parse(text: &str, source: SourceId, kind: SourceKind) -> Result<Self, String> {
        let capabilities = kind.get_capabilities();
        let text = trim_path(text);
        if capabilities.case_sensitive_paths {
            return if is_valid_path(text) {
                Ok(Self::new(text.into(), source, true))
            } else {
                Err(describe_syntax(text))
            };
        }

        let is_valid = |text: &str| {
            if capabilities.nested_paths { text.contains('/') && is_valid_path(text) } else { is_valid_name(text) }
        };
        let text = text.to_ascii_lowercase();
        if !is_valid(&text) {
            return Err(describe_syntax(&text));
        }
        // No repo's name ends in `.git`. A pattern keeps the suffix, because removing it would select more repos.
        let name = text.strip_suffix(".git").filter(|name| !name.contains('*') && is_valid(name));
        Ok(Self::new(name.unwrap_or(&text).into(), source, false))
    }

    /// Parses the entries of `exclude`, which have the syntax of `repo`.
    pub(crate) fn with_exclusions(self, entries: &[String], kind: SourceKind) -> Result<Self, String> {
        let exclusions = entries.iter().map(|entry| Self::parse(entry, self.source, kind));
        let mut exclusions = exclusions
            .collect::<Result<Vec<_>, _>>()
            .map_err(|message| message.replacen("`repo`", "each entry of `exclude`", 1))?;
        exclusions.sort_by(|a, b| a.text.cmp(&b.text));
        Ok(Self { exclusions, ..self })
    }

    pub(crate) fn check_exclusions(&self) -> Result<(), String> {
        self.exclusions.iter().try_for_each(|exclusion| {
            if !self.is_pattern() {
                Err(r#"`exclude` needs a pattern in `repo`, such as "owner/*""#.into())
            } else if exclusion.matches(&self.text) {
                Err(format!("{exclusion} in `exclude` matches every repo of {self}: narrow it"))
            } else if !exclusion.overlaps(&Self::new(self.text.clone(), self.source, self.is_case_sensitive)) {
                Err(format!("{exclusion} in `exclude` matches no repo of {self}: correct or remove it"))
            } else {
                Ok(())
            }
        })
    }

    /// The form in which a source that has patterns stores the path `text`. `None` if it is not a valid path.
    pub fn normalize_name(source: SourceId, text: &str) -> Option<String> {
        // GitLab's syntax includes that of every other kind with patterns.
        let kind = if source.is_github() { SourceKind::GitHub } else { SourceKind::GitLab };
        Self::parse(text, source, kind).ok().map(|spec| spec.text)
    }

    /// Accepts what is valid on any kind of source. The result matches no configured source until it is parsed again.
    pub(crate) fn deserialize_unresolved<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Self::parse(&text, SourceId::from_identity(""), SourceKind::Git).map_err(D::Error::custom)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn get_source(&self) -> SourceId {
        self.source
    }

    pub fn is_pattern(&self) -> bool {
        self.pattern.is_some()
    }

    pub(crate) fn is_case_sensitive(&self) -> bool {
        self.is_case_sensitive
    }

    /// `full_name` must be a repo of the same source.
    pub fn matches(&self, full_name: &str) -> bool {
        match &self.pattern {
            Some(pattern) => pattern.matches(&full_name.to_ascii_lowercase()) && !self.excludes(full_name),
            None if self.is_case_sensitive => self.text == full_name,
            None => self.text.eq_ignore_ascii_case(full_name),
        }
    }

    /// Whether the site's `exclude` matches `full_name`. Unlike a repo that is renamed out of the pattern, an
    /// excluded repo is unsubscribed.
    pub fn excludes(&self, full_name: &str) -> bool {
        self.exclusions.iter().any(|exclusion| exclusion.matches(full_name))
    }

    pub fn get_exclusions(&self) -> &[Self] {
        &self.exclusions
    }

    /// Whether the two are equal apart from their exclusions.
    pub fn has_same_path(&self, other: &Self) -> bool {
        self.source == other.source && self.text == other.text
    }

    /// Whether a repo can match both. `other` must be of the same source.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let (Some((prefix, suffix)), Some((other_prefix, other_suffix))) = (self.get_affixes(), other.get_affixes())
        else {
            return if self.is_pattern() { self.matches(&other.text) } else { other.matches(&self.text) };
        };
        // Only a `*` matches a `*`, so an exclusion that matches a pattern's text excludes all of its repos.
        (prefix.starts_with(other_prefix) || other_prefix.starts_with(prefix))
            && (suffix.ends_with(other_suffix) || other_suffix.ends_with(suffix))
            && !self.excludes(&other.text)
            && !other.excludes(&self.text)
    }

    /// The text before the first `*` and after the last. `None` if this is not a pattern.
    fn get_affixes(&self) -> Option<(&str, &str)> {
        Some((self.text.split_once('*')?.0, self.text.rsplit_once('*')?.1))
    }

    /// Returns the most specific of the whole path, its first segment and `*` that every match shares.
    pub fn get_index_key(&self) -> &str {
        match self.text.split_once('/') {
            Some((owner, _)) if owner.contains('*') => "*",
            Some((owner, _)) if self.is_pattern() => owner,
            _ => &self.text,
        }
    }
}

/// Parses a repo on GitHub.
impl TryFrom<String> for RepoSpec {
    type Error = String;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text, SourceId::GITHUB, SourceKind::GitHub)
    }
}

fn trim_path(text: &str) -> &str {
    text.trim().trim_matches('/')
}

fn describe_syntax(text: &str) -> String {
    let fix = find_name_in_url(&text.to_ascii_lowercase()).map(|name| format!(": write {name:?}")).unwrap_or_default();
    format!(r#"`repo` must be "owner/name" or a pattern such as "owner/*", not a URL{fix}"#)
}

/// Any number of segments, none of which needs escaping in a URL or leaves the source's `url`.
fn is_valid_path(text: &str) -> bool {
    let is_valid_segment = |segment: &str| {
        !matches!(segment, "" | "." | "..")
            && segment.chars().all(|c| c.is_ascii_alphanumeric() || "-_.~+@*".contains(c))
    };
    text.len() <= MAX_PATH_BYTES && text.split('/').all(is_valid_segment)
}

fn is_valid_name(text: &str) -> bool {
    let is_valid_component = |component: &str| {
        (1..=100).contains(&component.len())
            && !matches!(component, "." | "..")
            && component.chars().all(|c| c.is_ascii_alphanumeric() || "-_.*".contains(c))
    };
    text.split_once('/').is_some_and(|(owner, name)| is_valid_component(owner) && is_valid_component(name))
}

/// Returns `owner/name` from a web or clone URL. It is only suggested, because the URL's host may not be `api_url`'s.
fn find_name_in_url(url: &str) -> Option<String> {
    let (host, path) = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/')?,
        None => url.split_once([':', '/'])?,
    };
    let mut segments = path.split(['/', '?', '#']);
    let name = format!("{}/{}", segments.next()?, segments.next()?.trim_end_matches(".git"));
    (host.contains('.') && is_valid_name(&name)).then_some(name)
}

impl fmt::Display for RepoSpec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
