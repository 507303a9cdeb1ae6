//! Errors that name the line and suggest the closest valid name.

use std::fmt;

/// The message never quotes the invalid line, which may contain a secret that was pasted in by mistake.
#[derive(Debug, thiserror::Error)]
pub struct ConfigError {
    pub line: Option<usize>,
    pub message: String,
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl ConfigError {
    /// Appends the closest valid name to serde's "unknown field `x`, expected one of `a`, `b`".
    pub fn new(message: String) -> Self {
        let message = match find_closest_name(&message) {
            Some(closest_name) => format!("{message}; did you mean `{closest_name}`?"),
            None => message,
        };
        Self { line: None, message: message.replace("unknown field", "unknown key") }
    }

    pub(crate) fn at_offset(text: &str, offset: usize, message: String) -> Self {
        let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        Self { line: Some(line), ..Self::new(message) }
    }

    pub(crate) fn from_toml(text: &str, error: &toml::de::Error) -> Self {
        let message = error.message().to_owned();
        let Some(span) = error.span() else { return Self::new(message) };
        // For a table that is tagged by `kind`, serde reports only the start of the table.
        let key = message.strip_prefix("unknown field").and_then(|rest| iter_quoted_names(rest).next());
        let offset = key.and_then(|key| find_key(text.get(span.start..)?, key)).unwrap_or(0);
        let hint = describe_lookalike(text, span.start + offset).unwrap_or_default();
        let error = Self::at_offset(text, span.start + offset, message);
        Self { message: error.message + &hint, ..error }
    }
}

/// Names a character in the line at `offset` that resembles TOML syntax. Text pasted from a web page has these.
fn describe_lookalike(text: &str, offset: usize) -> Option<String> {
    let line_start = text.get(..offset)?.rfind('\n').map_or(0, |index| index + 1);
    text[line_start..].lines().next()?.chars().find_map(|character| {
        let description = match character {
            '‘' | '’' | '“' | '”' => "a typographic quote",
            '\u{200b}' => "a zero-width space",
            space if space.is_whitespace() && !space.is_ascii() => "a no-break or other non-ASCII space",
            _ => return None,
        };
        Some(format!("; the line has {description} (U+{:04X})", u32::from(character)))
    })
}

/// Returns the parts of `message` that are enclosed in backticks.
fn iter_quoted_names(message: &str) -> impl Iterator<Item = &str> {
    message.split('`').skip(1).step_by(2)
}

fn find_closest_name(message: &str) -> Option<&str> {
    let mut names = iter_quoted_names(message.strip_prefix("unknown ")?);
    find_similar_name(names.next()?, names)
}

/// Returns a clause to append to an error about `unknown_name`. It is empty if none of `names` is similar.
pub(crate) fn suggest_name<'a>(unknown_name: &str, names: impl Iterator<Item = &'a str>) -> String {
    find_similar_name(unknown_name, names).map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}

fn find_similar_name<'a>(unknown_name: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let unknown_name = unknown_name.to_lowercase();
    let scored_names = names.map(|name| (strsim::jaro_winkler(&unknown_name, &name.to_lowercase()), name));
    scored_names.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// Returns the byte offset in `text` of the first assignment to `key`.
fn find_key(text: &str, key: &str) -> Option<usize> {
    text.match_indices(key).map(|(index, _)| index).find(|&index| {
        let starts_word = !text[..index].ends_with(|c: char| c.is_alphanumeric() || c == '_');
        index == 0 || starts_word && text[index + key.len()..].trim_start().starts_with('=')
    })
}
