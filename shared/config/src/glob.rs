//! Path patterns. `*` and `{name}` stay within one segment, and `**` crosses them.
//!
//! A path is a list of segments. A submodule's path ends in an empty segment, which represents its unknown contents.
//!
//! The matcher is hand-written because glob crates have no named captures, read `[slug]` only as a
//! character class, and cannot report whether a path below a directory could match.

use serde::Deserialize;

use crate::extended_glob::ExtendedSegment;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Glob {
    pub text: String,
    /// The runs of segments between one `**` and the next.
    runs: Vec<Vec<Segment>>,
    /// The names of the captures, in pattern order.
    pub capture_names: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Segment {
    /// The literal text before the first wildcard.
    prefix: String,
    wildcards: Vec<Wildcard>,
    /// An alternative matcher, for text that has `[…]`, `?` or a group.
    extended: Option<ExtendedSegment>,
}

/// `*`, or `{name}` if `is_capture`.
#[derive(Clone, Debug, PartialEq)]
struct Wildcard {
    is_capture: bool,
    /// The literal text up to the next wildcard.
    suffix: String,
}

impl Segment {
    fn match_name<'a>(&self, name: &'a str, captures: &mut Vec<&'a str>) -> Option<()> {
        let capture_count = captures.len();
        self.match_basic_syntax(name, captures).or_else(|| {
            captures.truncate(capture_count);
            self.extended.as_ref()?.match_name(name, captures)
        })
    }

    /// The leftmost match of each literal is never worse than a later one, so no backtracking is needed.
    fn match_basic_syntax<'a>(&self, name: &'a str, captures: &mut Vec<&'a str>) -> Option<()> {
        let mut rest = name.strip_prefix(&self.prefix)?;
        for (index, Wildcard { is_capture, suffix }) in self.wildcards.iter().enumerate() {
            let min_length = if *is_capture { rest.chars().next()?.len_utf8() } else { 0 };
            let extra_length = if index + 1 == self.wildcards.len() {
                rest[min_length..].strip_suffix(suffix)?.len()
            } else {
                rest[min_length..].find(suffix)?
            };
            let length = min_length + extra_length;
            if *is_capture {
                captures.push(&rest[..length]);
            }
            rest = &rest[length + suffix.len()..];
        }
        rest.is_empty().then_some(())
    }

    /// Returns the only name that matches with `captures`, or `None` if several names can match.
    fn substitute_captures(&self, captures: &mut std::slice::Iter<&str>) -> Option<String> {
        if self.extended.is_some() {
            return None;
        }
        let mut name = self.prefix.clone();
        for wildcard in &self.wildcards {
            if !wildcard.is_capture {
                return None;
            }
            name.push_str(captures.next()?);
            name.push_str(&wildcard.suffix);
        }
        Some(name)
    }

    /// Appends the names of the captures in `text` to `capture_names`.
    fn parse(text: &str, capture_names: &mut Vec<String>) -> Result<Self, String> {
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let mut segment = Self { extended: ExtendedSegment::parse(text), ..Self::default() };
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            match character {
                '*' => segment.wildcards.push(Wildcard { is_capture: false, suffix: String::new() }),
                '{' => {
                    let (name, rest) = characters.as_str().split_once('}').filter(|(name, _)| is_name(name)).ok_or(
                        "braces must contain a key name, as in {post}; for alternatives, write one pattern for each",
                    )?;
                    if capture_names.iter().any(|other| other == name) {
                        return Err(format!("{{{name}}} occurs more than once"));
                    }
                    capture_names.push(name.into());
                    segment.wildcards.push(Wildcard { is_capture: true, suffix: String::new() });
                    characters = rest.chars();
                }
                _ => match segment.wildcards.last_mut() {
                    Some(wildcard) => wildcard.suffix.push(character),
                    None => segment.prefix.push(character),
                },
            }
        }
        Ok(segment)
    }
}

impl Glob {
    /// Returns the captured values in pattern order. A submodule matches if its path determines all of them.
    pub fn match_captures<'a>(&self, path: &[&'a str]) -> Option<Vec<&'a str>> {
        let [submodule @ .., ""] = path else { return self.match_file(path) };
        let match_by_prefix =
            || self.match_prefix(submodule).filter(|captures| captures.len() == self.capture_names.len());
        self.match_file(submodule).or_else(match_by_prefix).or_else(|| self.match_file(path))
    }

    /// Whether the file at `path` matches, or any file in the submodule at `path` can.
    pub fn can_match(&self, path: &[&str]) -> bool {
        let [submodule @ .., ""] = path else { return self.match_file(path).is_some() };
        self.match_file(submodule).is_some() || self.match_prefix(submodule).is_some()
    }

    /// Whether the file at `path` matches, or the whole submodule at `path` does.
    pub(crate) fn matches_entirely(&self, path: &[&str]) -> bool {
        let [submodule @ .., ""] = path else { return self.match_file(path).is_some() };
        let is_recursive = self.text.ends_with("**") || self.text.ends_with('/') || self.text.ends_with("**/*");
        self.match_file(submodule).is_some() || is_recursive && self.match_file(path).is_some()
    }

    /// Returns the captures in `directory` if a path below it can match.
    fn match_prefix<'a>(&self, directory: &[&'a str]) -> Option<Vec<&'a str>> {
        let mut captures = Vec::new();
        for (segment, name) in self.runs[0].iter().zip(directory) {
            segment.match_name(name, &mut captures)?;
        }
        (self.runs.len() > 1 || directory.len() < self.runs[0].len()).then_some(captures)
    }

    fn match_file<'a>(&self, path: &[&'a str]) -> Option<Vec<&'a str>> {
        let mut captures = Vec::new();
        let mut rest = path;
        for (index, run) in self.runs.iter().enumerate() {
            let capture_count = captures.len();
            // The first run is anchored to the start of the path, and the last run to its end.
            let end_offset = rest.len().checked_sub(run.len())?;
            let min_offset = if index + 1 == self.runs.len() { end_offset } else { 0 };
            let max_offset = if index == 0 { 0 } else { end_offset };
            let offset = (min_offset..=max_offset).find(|offset| {
                captures.truncate(capture_count);
                run.iter()
                    .zip(&rest[*offset..])
                    .all(|(segment, name)| segment.match_name(name, &mut captures).is_some())
            })?;
            rest = &rest[offset + run.len()..];
        }
        Some(captures)
    }

    /// Returns the longest path that equals or contains every match with `captures`.
    pub fn get_common_prefix(&self, captures: &[&str]) -> String {
        let mut captures = captures.iter();
        let names: Vec<_> =
            self.runs[0].iter().map_while(|segment| segment.substitute_captures(&mut captures)).collect();
        names.join("/")
    }

    fn parse(text: &str) -> Result<Self, String> {
        let mut pattern = text.trim().trim_start_matches("./").trim_start_matches('/').to_owned();
        if pattern.ends_with('/') {
            pattern.push_str("**");
        }
        if pattern.ends_with("**") {
            pattern.push_str("/*");
        }
        let mut runs = Vec::new();
        let mut current_run = Vec::new();
        let mut capture_names = Vec::new();
        for mut segment_text in pattern.split('/') {
            if segment_text.starts_with("**") {
                runs.push(std::mem::take(&mut current_run));
                if segment_text == "**" {
                    continue;
                }
                // `**.md` means `**/*.md`.
                segment_text = &segment_text[1..];
            }
            if matches!(segment_text, "" | "." | "..") {
                return Err("it has an empty segment, `.` or `..`".into());
            } else if segment_text.contains('\\') {
                return Err("git separates directories with `/`".into());
            } else if segment_text.contains("**") {
                return Err("`**` must start its segment".into());
            }
            current_run.push(Segment::parse(segment_text, &mut capture_names)?);
        }
        runs.push(current_run);
        Ok(Self { text: text.into(), runs, capture_names })
    }
}

impl TryFrom<String> for Glob {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).map_err(|reason| format!("the path {text:?} cannot be matched: {reason}"))
    }
}
