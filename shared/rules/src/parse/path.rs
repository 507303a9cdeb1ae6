//! Parses paths, header names and type names.

use crate::ast::{Path, PathRoot, Subject};
use crate::json::JsonType;
use crate::parse::cursor::Cursor;
use crate::parse::error::ParseResult;

const MAX_KEY_COUNT: usize = 64;

pub(super) fn is_key_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Parses a header name or a path, and the colon after it.
pub(super) fn parse_subject(cursor: &mut Cursor, expected: &str) -> ParseResult<Subject> {
    let start = cursor.rest;
    if start.starts_with(['$', '%']) {
        let path = parse_path(cursor)?;
        return if cursor.consume_symbol(":") { Ok(Subject::Path(path)) } else { cursor.fail("`:`") };
    }
    let name = cursor.take_while(|c| is_key_character(c) || c == '-');
    if !name.is_empty() && cursor.consume_symbol(":") {
        Ok(Subject::Header(name.into()))
    } else {
        cursor.fail_at(start, expected)
    }
}

fn parse_path(cursor: &mut Cursor) -> ParseResult<Path> {
    let roots = [("$", PathRoot::Payload), ("%%", PathRoot::Local), ("%", PathRoot::Global)];
    let Some((_, root)) = roots.into_iter().find(|(sigil, _)| cursor.consume_symbol(sigil)) else {
        return cursor.fail("a path, which starts with `$`, `%` or `%%`");
    };
    let mut keys = Vec::new();
    while keys.is_empty() || cursor.consume_symbol(".") {
        match cursor.take_while(is_key_character) {
            "" => return cursor.fail("a key of letters, digits and `_`"),
            key if keys.len() == MAX_KEY_COUNT => {
                return cursor.fail_at(key, &format!("at most {MAX_KEY_COUNT} keys in a path"));
            }
            key => keys.push(key.into()),
        }
    }
    Ok(Path { root, keys })
}

/// Parses a path that must be followed by a space or the end of the line.
pub(super) fn parse_path_word(cursor: &mut Cursor) -> ParseResult<Path> {
    let path = parse_path(cursor)?;
    if cursor.rest.is_empty() || cursor.rest.starts_with(' ') { Ok(path) } else { cursor.fail("a space") }
}

/// An error points at `source_slice`, the text in the current line that `name` came from.
pub(super) fn parse_type_name(cursor: &Cursor, name: &str, source_slice: &str) -> ParseResult<JsonType> {
    name.parse().or_else(|_| cursor.fail_at(source_slice, "one of string, number, boolean, array, object and null"))
}
