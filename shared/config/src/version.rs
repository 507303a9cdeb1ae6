//! The version in a tag's name, and a site's `version` range.

use semver::{BuildMetadata, Prerelease, VersionReq};
use serde::Deserialize;

const MAX_RANGE_BYTES: usize = 255;

/// A first number with this many digits starts a date.
const YEAR_DIGIT_COUNT: usize = 4;

/// Ordered as in Semantic Versioning, but with any count of numbers. The order of the fields is their precedence.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version {
    /// Has no trailing zeros, so that `1.2` equals `1.2.0`.
    numbers: Vec<u64>,
    prerelease: Prerelease,
    build: BuildMetadata,
}

impl Version {
    /// Accepts `1.2.3-rc.1+build`, fewer or more than three numbers, leading zeros, and dates such as `2027-01-08`.
    pub fn parse(text: &str) -> Option<Self> {
        let (text, build) = split_suffix(text, '+')?;
        let is_date = text.bytes().take_while(u8::is_ascii_digit).count() >= YEAR_DIGIT_COUNT
            && text.chars().all(|c| c.is_ascii_digit() || ".-".contains(c));
        let (text, prerelease) = if is_date { (text, "") } else { split_suffix(text, '-')? };
        let mut numbers: Vec<u64> = text.split(['.', '-']).map(|number| number.parse().ok()).collect::<Option<_>>()?;
        while numbers.pop_if(|number| *number == 0).is_some() {}
        Some(Self { numbers, prerelease: Prerelease::new(prerelease).ok()?, build: BuildMetadata::new(build).ok()? })
    }

    pub fn is_prerelease(&self) -> bool {
        !self.prerelease.is_empty()
    }
}

/// Splits at the first `separator`. Returns `None` if nothing follows it.
fn split_suffix(text: &str, separator: char) -> Option<(&str, &str)> {
    match text.split_once(separator) {
        Some((_, "")) => None,
        Some(parts) => Some(parts),
        None => Some((text, "")),
    }
}

/// The alternatives of a range, which `||` separates.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct VersionRange(Vec<VersionReq>);

impl VersionRange {
    pub fn contains(&self, version: &Version) -> bool {
        let [major, minor, patch] = [0, 1, 2].map(|index| version.numbers.get(index).copied().unwrap_or_default());
        let version = semver::Version { pre: version.prerelease.clone(), ..semver::Version::new(major, minor, patch) };
        self.0.iter().any(|alternative| alternative.matches(&version))
    }

    pub fn has_prerelease(&self) -> bool {
        self.0.iter().flat_map(|alternative| &alternative.comparators).any(|comparator| !comparator.pre.is_empty())
    }

    pub fn describe(&self) -> String {
        self.0.iter().map(VersionReq::to_string).collect::<Vec<_>>().join(" || ")
    }
}

impl TryFrom<String> for VersionRange {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.len() > MAX_RANGE_BYTES {
            return Err(format!("`version` has {} bytes, and the maximum is {MAX_RANGE_BYTES}", text.len()));
        }
        let alternatives = text.split("||").map(|alternative| VersionReq::parse(&normalize_comparators(alternative)));
        alternatives
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(|_| format!(r#"{text:?} is not a version range: write one such as "^1", "~1.4" or ">=1.2, <3""#))
    }
}

/// Converts npm's syntax to Cargo's: a space separates comparators too, and `1.2` means `=1.2`.
/// Cargo would read `1.2` as `^1.2`, which admits 1.9.
fn normalize_comparators(text: &str) -> String {
    let is_operator = |c: char| "<>=~^".contains(c);
    let mut comparators = Vec::new();
    let mut operator = String::new();
    for word in text.split([' ', ',']) {
        let version = word.trim_start_matches(is_operator);
        operator += &word[..word.len() - version.len()];
        if !version.is_empty() {
            let is_exact = operator.is_empty() && !matches!(version, "*" | "x" | "X");
            let version = version.strip_prefix('v').unwrap_or(version);
            comparators.push(format!("{}{version}", if is_exact { "=" } else { &operator }));
            operator.clear();
        }
    }
    // A trailing operator is kept, so that parsing fails.
    comparators.join(",") + &operator
}
