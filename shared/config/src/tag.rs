//! A site's `tag` and `version`: which tags it follows, and in which order.

use serde::Deserialize;
use wildmatch::WildMatch;

use crate::name::is_valid_ref_name;
use crate::version::{Version, VersionRange};

const WILDCARDS: [char; 2] = ['*', '?'];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct TagSelector {
    text: String,
    pattern: WildMatch,
    /// Matches what precedes the version in a tag's name.
    prefix: WildMatch,
    range: Option<VersionRange>,
}

/// A total order of tags: by version, and then by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TagVersion {
    version: Version,
    name: String,
}

impl TagSelector {
    pub fn get_pattern(&self) -> &str {
        &self.text
    }

    /// Returns `None` unless `tag` matches the pattern and has a version in the range.
    /// A pattern without a wildcard selects its one tag, which needs no version.
    pub fn parse_version(&self, tag: &str) -> Option<TagVersion> {
        if !self.pattern.matches(tag) {
            return None;
        }
        if self.is_literal() {
            return Some(TagVersion { version: Version::default(), name: tag.into() });
        }
        let version = Version::parse(self.strip_prefix(tag)?)?;
        let is_selected = self.range.as_ref().map_or(!version.is_prerelease(), |range| range.contains(&version));
        is_selected.then(|| TagVersion { version, name: tag.into() })
    }

    /// Only a separator and a `v` may lie between the prefix and the version, so `v*` does not select `vendor-9`.
    fn strip_prefix<'a>(&self, tag: &'a str) -> Option<&'a str> {
        let is_prefix = |text: &str| {
            let without_v = text.strip_suffix(['v', 'V']).unwrap_or(text);
            let without_separator = without_v.strip_suffix(['-', '_', '/', '@', '.']).unwrap_or(without_v);
            [text, without_v, without_separator].into_iter().any(|text| self.prefix.matches(text))
        };
        let mut digit_indices = tag.match_indices(|c: char| c.is_ascii_digit()).map(|(index, _)| index);
        digit_indices.find(|&index| is_prefix(&tag[..index])).map(|index| &tag[index..])
    }

    fn is_literal(&self) -> bool {
        !self.text.contains(WILDCARDS)
    }

    pub(crate) fn set_range(&mut self, range: Option<VersionRange>) {
        self.range = range;
    }

    /// The result is hashed, so it must not change between releases.
    pub(crate) fn describe(&self) -> String {
        format!("{} {}", self.text, self.range.as_ref().map(VersionRange::describe).unwrap_or_default())
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let text = &self.text;
        if self.is_literal() {
            return match self.range {
                Some(_) => Err(format!(r#"{text:?} is one tag, so `version` has no effect: write `tag = "v*"`"#)),
                None => Ok(()),
            };
        }
        let version_pattern = &text[get_prefix_pattern(text).len()..];
        let has_label = version_pattern.split('-').skip(1).any(|label| label.starts_with(char::is_alphabetic));
        if has_label && !self.range.as_ref().is_some_and(VersionRange::has_prerelease) {
            return Err(format!(
                "the tags that match {text:?} are pre-releases: name one in `version`, as in \">=2.0.0-rc.1\", \
                 or put the label before the version, as in \"prod-v*\""
            ));
        }
        Ok(())
    }
}

impl TryFrom<String> for TagSelector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let pattern = text.strip_prefix("refs/tags/").unwrap_or(&text);
        if pattern.contains(['[', '{', '(', '|']) || !is_valid_ref_name(&pattern.replace(WILDCARDS, "x")) {
            return Err(format!(
                "{text:?} is not a valid tag pattern: write a tag's name with the wildcards `*` and `?`, \
                 such as \"v*\", and use `version` to narrow it"
            ));
        }
        let prefix = WildMatch::new(get_prefix_pattern(pattern));
        Ok(Self { text: pattern.into(), pattern: WildMatch::new(pattern), prefix, range: None })
    }
}

/// The part of `pattern` before the version: `v` for `v1.*`, and `*/v` for `*/v*`.
fn get_prefix_pattern(pattern: &str) -> &str {
    let wildcard_index = if pattern.starts_with('*') { pattern.rfind('*') } else { pattern.find(WILDCARDS) };
    pattern[..wildcard_index.unwrap_or(0)].trim_end_matches(|c: char| c.is_ascii_digit() || ".*?".contains(c))
}
