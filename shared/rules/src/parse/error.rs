//! Syntax errors, with an excerpt of the line and a caret.

use std::fmt;

use crate::parse::character::{UnexpectedCharacter, is_invisible};

/// The maximum number of characters in an excerpt on each side of the caret.
const EXCERPT_RADIUS: usize = 80;

pub(super) type ParseResult<T> = Result<T, SyntaxError>;

#[derive(Debug, PartialEq, thiserror::Error)]
pub struct SyntaxError {
    pub line: usize,
    pub expected: String,
    excerpt: String,
    /// The number of characters of `excerpt` before the error.
    caret_offset: usize,
    unexpected: Option<UnexpectedCharacter>,
}

impl SyntaxError {
    /// `byte_offset` indexes `line`. An offset outside `line` means the end of the line.
    pub(super) fn new(line_number: usize, line: &str, byte_offset: usize, expected: &str) -> Self {
        let (before, after) = line.split_at_checked(byte_offset).unwrap_or((line, ""));
        let unexpected = UnexpectedCharacter::find(line, before.len());
        let reversed_prefix: Vec<_> = before.chars().rev().take(EXCERPT_RADIUS).collect();
        let characters = reversed_prefix.iter().rev().copied().chain(after.chars().take(EXCERPT_RADIUS));
        let excerpt = characters.map(|c| if is_invisible(c) { '\u{fffd}' } else { c }).collect();
        Self { line: line_number, expected: expected.into(), excerpt, caret_offset: reversed_prefix.len(), unexpected }
    }
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { line, expected, excerpt, caret_offset, unexpected } = self;
        write!(f, "line {line}: expected {expected}")?;
        if let Some(unexpected) = unexpected {
            write!(f, "; {unexpected}")?;
        }
        write!(f, "\n  {excerpt}\n  {:caret_offset$}^", "")
    }
}
