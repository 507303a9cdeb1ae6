//! A site's `paths`.

use serde::Deserialize;

use crate::glob::Glob;

/// The last pattern that matches a file determines whether it is selected.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct PathFilter(Vec<PathPattern>);

/// One entry of `paths`.
#[derive(Clone, Debug, PartialEq)]
pub struct PathPattern {
    is_inclusion: bool,
    /// The pattern as written, and then `pattern/**` if it could name a directory.
    globs: Vec<Glob>,
}

impl PathPattern {
    pub fn get_text(&self) -> &str {
        &self.globs[0].text
    }

    pub fn matches_path(&self, path: &[&str]) -> bool {
        self.globs.iter().any(|glob| if self.is_inclusion { glob.can_match(path) } else { glob.matches_entirely(path) })
    }
}

impl PathFilter {
    pub fn selects_all_paths(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the text of each glob, with its `!`. The result is hashed, so it must not change between releases.
    pub fn iter_pattern_texts(&self) -> impl Iterator<Item = String> {
        self.0.iter().flat_map(|PathPattern { is_inclusion, globs }| {
            globs.iter().map(|glob| format!("{}{}", if *is_inclusion { "" } else { "!" }, glob.text))
        })
    }

    /// Returns the patterns that select files, as opposed to those that start with `!`.
    pub fn get_inclusions(&self) -> impl Iterator<Item = &PathPattern> {
        self.0.iter().filter(|pattern| pattern.is_inclusion)
    }

    pub fn selects_path(&self, path: &[&str]) -> bool {
        match self.0.iter().rfind(|pattern| pattern.matches_path(path)) {
            Some(pattern) => pattern.is_inclusion,
            None => self.0.first().is_none_or(|pattern| !pattern.is_inclusion),
        }
    }
}

impl TryFrom<Vec<String>> for PathFilter {
    type Error = String;

    fn try_from(patterns: Vec<String>) -> Result<Self, String> {
        let mut parsed_patterns = Vec::new();
        for pattern in patterns.iter().map(|pattern| pattern.trim()) {
            let is_inclusion = !pattern.starts_with('!');
            let pattern = pattern.strip_prefix('!').unwrap_or(pattern);
            let mut globs = vec![pattern.to_owned().try_into()?];
            // Only files are matched, so a pattern that could name a directory also needs `/**`.
            if !pattern.ends_with(['*', '/']) {
                globs.push(format!("{pattern}/**").try_into()?);
            }
            parsed_patterns.push(PathPattern { is_inclusion, globs });
        }
        Ok(Self(parsed_patterns))
    }
}
