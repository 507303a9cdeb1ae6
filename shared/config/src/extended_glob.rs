//! The syntax of other tools' path filters within one segment: `[a-z]`, `?` and groups such as `+(a|b)`.
//!
//! A segment that uses it also matches its own literal text, so no file name needs an escape.

use regex_lite::{Regex, escape};

#[derive(Clone, Debug)]
pub(crate) struct ExtendedSegment(Regex);

impl PartialEq for ExtendedSegment {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl ExtendedSegment {
    /// Returns `None` if `text` has none of this syntax, or is malformed in it.
    pub fn parse(text: &str) -> Option<Self> {
        if !text.contains(['[', '?', '(']) {
            return None;
        }
        let (parameter, rest) = text.split_at(get_route_parameter_length(text));
        let regex = translate_to_regex(rest)?;
        if regex == translate_literally(rest) {
            return None;
        }
        Regex::new(&format!("(?s)^{}{regex}$", escape(parameter))).ok().map(Self)
    }

    pub fn match_name<'a>(&self, name: &'a str, captures: &mut Vec<&'a str>) -> Option<()> {
        captures.extend(self.0.captures(name)?.iter().skip(1).flatten().map(|capture| &name[capture.range()]));
        Some(())
    }
}

/// Returns the length of a web framework's route parameter at the start of `text`, as in `[slug]`
/// and `[[...path]].tsx`, or 0 if there is none.
fn get_route_parameter_length(text: &str) -> usize {
    let Some(content) = text.strip_prefix("[[").or(text.strip_prefix('[')) else { return 0 };
    let Some((name, rest)) = content.trim_start_matches('.').split_once(']') else { return 0 };
    let rest = rest.trim_start_matches(']');
    let is_ranges = name.as_bytes().chunks(3).all(|range| matches!(range, [_, b'-', _]));
    let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_') && !is_ranges;
    if is_name && (rest.is_empty() || rest.starts_with('.')) { text.len() - rest.len() } else { 0 }
}

/// Returns the regex of the item that starts `text`, a wildcard, capture or character, and the text after it.
fn translate_basic_item(text: &str) -> Option<(String, &str)> {
    let (item, rest) = text.split_at(text.chars().next()?.len_utf8());
    Some(match item {
        "*" => (".*?".into(), rest),
        "{" => ("(.+?)".into(), rest.split_once('}')?.1),
        _ => (escape(item), rest),
    })
}

fn translate_literally(mut text: &str) -> String {
    let mut regex = String::new();
    while let Some((item, rest)) = translate_basic_item(text) {
        regex += &item;
        text = rest;
    }
    regex
}

fn translate_to_regex(mut text: &str) -> Option<String> {
    let mut regex = String::new();
    while !text.is_empty() {
        let (item, mut rest) = match translate_group(text).or_else(|| translate_class(text)) {
            Some(translated) => translated,
            None if text.starts_with('?') => (".".into(), &text[1..]),
            None => translate_basic_item(text)?,
        };
        // After a character, `?` is any character in a shell, and makes it optional in GitHub Actions.
        if rest.starts_with('?') && !rest.starts_with("?(") && !text.starts_with(['*', '?', '{']) {
            regex += &format!("(?:{item}.?)?");
            rest = &rest[1..];
        } else {
            regex += &item;
        }
        text = rest;
    }
    Some(regex)
}

/// Translates a leading `[abc]`, `[!a-z]` or `[[:digit:]]`, with the `+` that GitHub Actions allows after it.
fn translate_class(text: &str) -> Option<(String, &str)> {
    let content = text.strip_prefix('[')?;
    let (negation, content) = content.strip_prefix(['!', '^']).map_or(("", content), |content| ("^", content));
    let (members, rest) = match content.strip_prefix("[:").and_then(|named| named.split_once(":]]")) {
        Some((name, rest)) => (format!("[:{}:]", escape(name)), rest),
        None => {
            // A `]` directly after the opening bracket is a member.
            let (end, _) = content.char_indices().skip(1).find(|(_, character)| *character == ']')?;
            (escape(&content[..end]).replace(r"\-", "-"), &content[end + 1..])
        }
    };
    if members.contains('{') {
        return None;
    }
    Some(match rest.strip_prefix('+').filter(|rest| !rest.starts_with('(')) {
        Some(rest) => (format!("[{negation}{members}]+"), rest),
        None => (format!("[{negation}{members}]"), rest),
    })
}

/// Translates a leading `@(a|b)`, `?(a|b)`, `+(a|b)`, `*(a|b)` or `(a|b)`. Groups do not nest.
fn translate_group(text: &str) -> Option<(String, &str)> {
    let (operator, content) = match text.strip_prefix('(') {
        Some(content) => ("", content),
        None => (text.get(..1)?, text.strip_prefix(['@', '?', '+', '*'])?.strip_prefix('(')?),
    };
    let (alternatives, rest) = content.split_once(')')?;
    if alternatives.contains(['(', '{']) || operator.is_empty() && !alternatives.contains('|') {
        return None;
    }
    let alternatives: Option<Vec<_>> = alternatives.split('|').map(translate_to_regex).collect();
    Some((format!("(?:{}){}", alternatives?.join("|"), operator.trim_start_matches('@')), rest))
}
