//! Splits a configuration file into its `[[site]]` tables and the rest, which are then parsed separately.
//!
//! The TOML parser builds a whole document before anything is deserialized, at over 100 bytes for each token. One
//! site at a time keeps that memory small.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml_parser::Source;
use toml_parser::lexer::{Token, TokenKind};

use crate::error::ConfigError;
use crate::keywords::parse_toml;

/// A TOML document that is a part of the file.
pub(crate) struct Section<'a> {
    /// A table that belongs to another section is replaced by its line breaks.
    pub text: Cow<'a, str>,
    /// The number of lines of the file before `text`.
    line_offset: usize,
}

pub(crate) struct Document<'a> {
    /// Everything but the `[[site]]` tables. It has sites too if they are written as `site = [...]`.
    pub settings: Section<'a>,
    /// Each `[[site]]` with its sub-tables.
    pub sites: Vec<Section<'a>>,
}

#[derive(Deserialize)]
struct SiteArray<T> {
    #[serde(default = "Vec::new")]
    site: Vec<Spanned<T>>,
}

#[derive(Clone, Copy)]
enum TableKind {
    Site,
    /// Such as `[site.target]`.
    SiteSubTable,
    Other,
}

impl<'a> Document<'a> {
    pub fn split(text: &'a str) -> Self {
        let mut settings = String::new();
        let mut sites: Vec<Section> = Vec::new();
        let mut line_count = 0;
        let mut site_end_line = 0;
        for (kind, table) in iter_tables(text) {
            let table_line_count = table.bytes().filter(|byte| *byte == b'\n').count();
            match (kind, sites.last_mut()) {
                (TableKind::Site, _) => sites.push(Section { text: table.into(), line_offset: line_count }),
                (TableKind::SiteSubTable, Some(site)) => {
                    site.text.to_mut().extend(["\n".repeat(line_count - site_end_line).as_str(), table]);
                }
                _ => {
                    settings.push_str(table);
                    line_count += table_line_count;
                    continue;
                }
            }
            settings.extend(std::iter::repeat_n('\n', table_line_count));
            line_count += table_line_count;
            site_end_line = line_count;
        }
        Self { settings: Section { text: settings.into(), line_offset: 0 }, sites }
    }

    pub fn iter_sections(&self) -> impl Iterator<Item = &Section<'a>> {
        std::iter::once(&self.settings).chain(&self.sites)
    }
}

impl Section<'_> {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        parse_toml(&self.text).map_err(|error| self.shift_line(ConfigError::from_toml(&self.text, &error)))
    }

    pub fn parse_sites<T: DeserializeOwned>(&self) -> Result<Vec<Spanned<T>>, ConfigError> {
        self.parse().map(|array: SiteArray<T>| array.site)
    }

    /// `offset` is in `self.text`.
    pub fn create_error(&self, offset: usize, message: String) -> ConfigError {
        self.shift_line(ConfigError::at_offset(&self.text, offset, message))
    }

    fn shift_line(&self, error: ConfigError) -> ConfigError {
        ConfigError { line: error.line.map(|line| line + self.line_offset), ..error }
    }
}

/// Yields each token, and whether it is the opening bracket of a table header.
pub(crate) fn iter_tokens(text: &str) -> impl Iterator<Item = (Token, bool)> {
    let mut bracket_depth = 0_usize;
    let mut is_line_start = true;
    Source::new(text).lex().map(move |token| {
        let starts_header = token.kind() == TokenKind::LeftSquareBracket && is_line_start && bracket_depth == 0;
        match token.kind() {
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => bracket_depth += 1,
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                bracket_depth = bracket_depth.saturating_sub(1);
            }
            _ => {}
        }
        if token.kind() != TokenKind::Whitespace {
            is_line_start = token.kind() == TokenKind::Newline;
        }
        (token, starts_header)
    })
}

/// Yields the text before the first header, and then the text of each table.
fn iter_tables(text: &str) -> impl Iterator<Item = (TableKind, &str)> {
    let header_offsets = iter_tokens(text).filter(|(_, is_header)| *is_header).map(|(token, _)| token.span().start());
    let mut start = 0;
    header_offsets.chain([text.len()]).enumerate().map(move |(index, end)| {
        let table = &text[std::mem::replace(&mut start, end)..end];
        (if index == 0 { TableKind::Other } else { classify_table(table) }, table)
    })
}

fn classify_table(table: &str) -> TableKind {
    let source = Source::new(table);
    let mut tokens = source.lex().filter(|token| token.kind() != TokenKind::Whitespace).skip(1).peekable();
    let is_array = tokens.next_if(|token| token.kind() == TokenKind::LeftSquareBracket).is_some();
    let mut first_key = Cow::Borrowed("");
    if let Some(key) = tokens.next().and_then(|token| source.get(token)) {
        key.decode_key(&mut first_key, &mut ());
    }
    match tokens.next().map(|token| token.kind()) {
        Some(TokenKind::Dot) if first_key == "site" => TableKind::SiteSubTable,
        _ if first_key == "site" && is_array => TableKind::Site,
        _ => TableKind::Other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    const TABLES: [&str; 9] = [
        "[[site]]\nname = 'a'\n",
        "  [[ \"\\u0073ite\" ]] # [[site]]\r\nlist = [\n[1],\n[['site']]]\r\n",
        "[[site]]\ntext = '''\n[[site]]\n'''\n",
        "[site.target]\nkind = 'hook'\n",
        "[[site . entity]]\nkind = 'post'\n",
        "[github]\nsite = 1\n",
        "[[source]]\nname = 'site'\n",
        "[site]\n",
        "key = \n",
    ];

    fn parse_in_sections(text: &str) -> Result<Value, ConfigError> {
        let document = Document::split(text);
        let mut file: Value = document.settings.parse()?;
        let sites: Vec<_> = document.sites.iter().map(Section::parse_sites::<Value>).collect::<Result<_, _>>()?;
        if !sites.is_empty() {
            if !file["site"].is_null() {
                return Err(ConfigError::new("`site` is not an array".into()));
            }
            file["site"] = sites.into_iter().flatten().map(Spanned::into_inner).collect();
        }
        Ok(file)
    }

    #[test]
    fn sections_parse_as_the_whole_file_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let prefix = ["", "\u{feff}", "shadow = true\n"][rng.usize(..3)];
            let tables = (0..rng.usize(..6)).map(|_| TABLES[rng.usize(..TABLES.len())]);
            let text: String = std::iter::once(prefix).chain(tables).collect();
            assert_eq!(parse_in_sections(&text).ok(), toml::from_str::<Value>(&text).ok(), "{text}");
        }
    }

    #[test]
    fn error_has_the_line_of_the_file() {
        let text = "[[site]]\na = 1\n[github]\nb = 1\n[site.target]\nc = 1\n[[site]]\nd = 1\n[admin]\ne = 1\n";
        for (key, expected_line) in [("a", 2), ("b", 4), ("c", 6), ("d", 8), ("e", 10)] {
            let error = parse_in_sections(&text.replace(&format!("{key} = 1"), &format!("{key} = ?"))).unwrap_err();
            assert_eq!(error.line, Some(expected_line), "{key}");
        }
    }
}
