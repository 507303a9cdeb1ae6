//! A position in a rules file. The grammar is line-oriented: most constructs end at the end of their line.

use crate::parse::character::is_invisible;
use crate::parse::error::{ParseResult, SyntaxError};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Strictness {
    Strict,
    /// Accepts invisible characters, and any number of regular expressions and text parts.
    Lenient,
}

pub(super) struct Cursor<'a> {
    /// Line numbers and trimmed lines, without comment lines.
    lines: Vec<(usize, &'a str)>,
    line_index: usize,
    /// The unconsumed part of the current line.
    pub rest: &'a str,
    strictness: Strictness,
}

impl<'a> Cursor<'a> {
    /// `source` must be normalized: no carriage returns and no tabs.
    pub fn new(source: &'a str, strictness: Strictness) -> Self {
        let lines = (1..).zip(source.lines().map(str::trim)).filter(|(_, line)| !line.starts_with('#'));
        let lines: Vec<_> = lines.collect();
        Self { rest: lines.first().map_or("", |(_, line)| line), lines, line_index: 0, strictness }
    }

    pub fn is_strict(&self) -> bool {
        self.strictness == Strictness::Strict
    }

    /// Returns the current line with its number, or the last line at the end of the file.
    fn get_line(&self) -> (usize, &'a str) {
        self.lines.get(self.line_index).or(self.lines.last()).copied().unwrap_or((1, ""))
    }

    pub fn get_line_number(&self) -> usize {
        self.get_line().0
    }

    pub fn is_at_file_end(&self) -> bool {
        self.line_index >= self.lines.len()
    }

    fn is_at_blank_line(&self) -> bool {
        self.lines.get(self.line_index).is_some_and(|(_, line)| line.is_empty())
    }

    pub fn is_at_line_end(&self) -> bool {
        self.rest.trim_start_matches(' ').is_empty()
    }

    pub fn is_at_keyword(&self, keyword: &str) -> bool {
        let opens_block = ["or", "nor", "WITH"].contains(&keyword);
        self.rest.split_at_checked(keyword.len()).is_some_and(|(word, after)| {
            word.eq_ignore_ascii_case(keyword)
                && (after.is_empty() || after.starts_with(' ') || opens_block && after.starts_with('{'))
        })
    }

    pub fn skip_spaces(&mut self) {
        self.rest = self.rest.trim_start_matches(' ');
    }

    pub fn skip_blank_lines(&mut self) {
        self.skip_to_token();
        while self.is_at_blank_line() {
            self.advance_line();
        }
    }

    /// Moves to the next token, which may be on the next line, but never past a blank line.
    pub fn skip_to_token(&mut self) {
        self.skip_spaces();
        if self.rest.is_empty() && !self.is_at_blank_line() && !self.is_at_file_end() {
            self.advance_line();
        }
    }

    fn advance_line(&mut self) {
        self.line_index += 1;
        self.rest = self.lines.get(self.line_index).map_or("", |(_, line)| line);
    }

    pub fn take_bytes(&mut self, byte_count: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(byte_count);
        self.rest = rest;
        taken
    }

    pub fn take_while(&mut self, predicate: impl Fn(char) -> bool) -> &'a str {
        self.take_bytes(self.rest.find(|c| !predicate(c)).unwrap_or(self.rest.len()))
    }

    pub fn take_rest(&mut self) -> &'a str {
        self.take_bytes(self.rest.len())
    }

    /// Consumes `symbol` if it is next, and returns whether it was.
    pub fn consume_symbol(&mut self, symbol: &str) -> bool {
        let is_next = self.rest.starts_with(symbol);
        if is_next {
            self.take_bytes(symbol.len());
        }
        is_next
    }

    /// Consumes `keyword` if it is next on the current line, and returns whether it was.
    pub fn consume_keyword(&mut self, keyword: &str) -> bool {
        self.skip_spaces();
        let is_next = self.is_at_keyword(keyword);
        if is_next {
            self.take_bytes(keyword.len());
        }
        is_next
    }

    /// Moves to the next token. If there is none, the error points at the position before the move.
    pub fn expect_token(&mut self, expected: &str) -> ParseResult<()> {
        let previous_line_index = self.line_index;
        let previous_rest = self.rest;
        self.skip_to_token();
        if self.rest.is_empty() {
            self.line_index = previous_line_index;
            self.rest = previous_rest;
            return self.fail(expected);
        }
        Ok(())
    }

    pub fn expect_keyword(&mut self, keyword: &str) -> ParseResult<()> {
        self.skip_to_token();
        if self.consume_keyword(keyword) { Ok(()) } else { self.fail(keyword) }
    }

    pub fn expect_word(&mut self, expected: &str) -> ParseResult<&'a str> {
        self.expect_token(expected)?;
        let word = self.take_while(|c| c != ' ');
        // A name or a URL with an invisible character would parse and then never match.
        if self.is_strict()
            && let Some(index) = word.find(is_invisible)
        {
            return self.fail_at(&word[index..], expected);
        }
        Ok(word)
    }

    pub fn expect_line_end(&mut self) -> ParseResult<()> {
        self.skip_spaces();
        if self.rest.is_empty() { Ok(()) } else { self.fail("the end of the line") }
    }

    pub fn expect_comment_or_line_end(&mut self) -> ParseResult<()> {
        self.skip_spaces();
        if self.rest.starts_with('#') {
            self.take_rest();
        }
        self.expect_line_end()
    }

    pub fn fail<T>(&self, expected: &str) -> ParseResult<T> {
        self.fail_at(self.rest, expected)
    }

    /// Returns an error that points at the start of `slice`, which is a slice of the current line.
    pub fn fail_at<T>(&self, slice: &str, expected: &str) -> ParseResult<T> {
        let (line_number, line) = self.get_line();
        let byte_offset = slice.as_ptr().addr().wrapping_sub(line.as_ptr().addr());
        Err(SyntaxError::new(line_number, line, byte_offset, expected))
    }
}
