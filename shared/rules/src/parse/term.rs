//! Parses tests and texts, the constructs that contain no directive.

use std::collections::BTreeSet;

use regex_lite::{Regex, RegexBuilder};

use crate::ast::{DirectiveKind, Operator, Predicate, Subject, Text, TextPart};
use crate::parse::character::is_invisible;
use crate::parse::cursor::Cursor;
use crate::parse::error::ParseResult;
use crate::parse::path::{is_key_character, parse_subject, parse_type_name};

const MAX_REGEX_BYTES: usize = 64 << 10;
const MAX_REGEX_COUNT: usize = 2000;
const MAX_PART_COUNT: usize = 500_000;

/// Holds what is accumulated over all tests and texts of a file.
#[derive(Default)]
pub(super) struct TermParser {
    /// The environment variables that any text refers to.
    pub variable_names: BTreeSet<String>,
    regex_count: usize,
    /// Counts repeated parses too: a chain of `LOG`s parses the rest of its line once for each `LOG`.
    part_count: usize,
}

impl TermParser {
    pub fn parse_test(&mut self, cursor: &mut Cursor) -> ParseResult<DirectiveKind> {
        let mut is_negated = false;
        while cursor.consume_keyword("NOT") {
            is_negated = !is_negated;
            cursor.expect_token("a test")?;
        }
        let test = if cursor.consume_keyword("TRUE") {
            Predicate::True
        } else if cursor.consume_keyword("NULL") {
            Predicate::Null(self.parse_text_line(cursor)?)
        } else {
            self.parse_comparison(cursor, if is_negated { "a test" } else { "a test or an action" })?
        };
        Ok(DirectiveKind::Predicate { is_negated, test })
    }

    fn parse_comparison(&mut self, cursor: &mut Cursor, expected: &str) -> ParseResult<Predicate> {
        let subject = parse_subject(cursor, expected)?;
        let operator_name = cursor.take_while(|c| c != ' ');
        let lowercase_name = operator_name.to_ascii_lowercase();
        if lowercase_name == "is"
            && let Subject::Path(path) = subject
        {
            let type_name = cursor.expect_word("a type")?;
            let expected_type = parse_type_name(cursor, &type_name.to_ascii_lowercase(), type_name)?;
            cursor.expect_line_end()?;
            return Ok(Predicate::Is(path, expected_type));
        }
        let operator = match lowercase_name.as_str() {
            "matches" => return Ok(Predicate::Matches(subject, self.parse_regex(cursor)?)),
            "" => Operator::Equals,
            "contains" => Operator::Contains,
            "startswith" => Operator::StartsWith,
            "endswith" => Operator::EndsWith,
            _ => {
                let expected = "a space, or one of contains, startswith, endswith, matches and (after a path) is";
                return cursor.fail_at(operator_name, expected);
            }
        };
        cursor.expect_token("text")?;
        reject_invisible_ends(cursor)?;
        Ok(Predicate::Compare(subject, operator, self.parse_text_line(cursor)?))
    }

    /// Takes the rest of the line verbatim, because `\` and `$` are regular expression syntax.
    fn parse_regex(&mut self, cursor: &mut Cursor) -> ParseResult<Regex> {
        cursor.expect_token("a regular expression")?;
        reject_invisible_ends(cursor)?;
        let pattern = cursor.take_rest();
        self.regex_count += 1;
        if cursor.is_strict() && self.regex_count > MAX_REGEX_COUNT {
            return cursor.fail_at(pattern, &format!("at most {MAX_REGEX_COUNT} regular expressions in a file"));
        }
        match RegexBuilder::new(pattern).size_limit(MAX_REGEX_BYTES).build() {
            Ok(regex) => Ok(regex),
            Err(error) => cursor.fail_at(pattern, &format!("a regular expression: {error}")),
        }
    }

    /// Parses the rest of the line as text.
    pub fn parse_text_line(&mut self, cursor: &mut Cursor) -> ParseResult<Text> {
        cursor.expect_token("text")?;
        let text = cursor.take_rest();
        self.parse_text(cursor, text)
    }

    pub fn parse_text_word(&mut self, cursor: &mut Cursor, expected: &str) -> ParseResult<Text> {
        let word = cursor.expect_word(expected)?;
        self.parse_text(cursor, word)
    }

    pub fn parse_text(&mut self, cursor: &Cursor, mut text: &str) -> ParseResult<Text> {
        let mut parts = Vec::new();
        while parts.is_empty() || !text.is_empty() {
            let (part, length) = match text.as_bytes() {
                [] => return cursor.fail_at(text, "text"),
                [b'\\', b'\\' | b'$' | b'#' | b'&', ..] => (TextPart::Literal(text[1..2].into()), 2),
                [b'\\', ..] => return cursor.fail_at(text, r"one of the escapes \\, \$, \# and \&"),
                [b'$', ..] => self.parse_macro(cursor, text)?,
                _ => {
                    let length = text.find(['\\', '$']).unwrap_or(text.len());
                    (TextPart::Literal(text[..length].into()), length)
                }
            };
            self.part_count += 1;
            if cursor.is_strict() && self.part_count > MAX_PART_COUNT {
                return cursor.fail_at(text, &format!("at most {MAX_PART_COUNT} literals and macros in a file"));
            }
            parts.push(part);
            text = &text[length..];
        }
        Ok(Text(parts))
    }

    /// Returns the macro at the start of `text`, and its length in bytes.
    fn parse_macro(&mut self, cursor: &Cursor, text: &str) -> ParseResult<(TextPart, usize)> {
        let is_name = |name: &&str| !name.is_empty() && name.chars().all(|c| is_key_character(c) || ".-".contains(c));
        let Some(name) = text.strip_prefix("${").and_then(|rest| Some(rest.split_once('}')?.0)).filter(is_name) else {
            return cursor.fail_at(text, r"a macro such as ${name}; for a literal dollar sign, write \$");
        };
        let part = match name.strip_prefix("env.") {
            Some(variable) => {
                self.variable_names.insert(variable.into());
                TextPart::Env(variable.into())
            }
            None => TextPart::Macro { name: name.into(), keys: name.split('.').map(String::from).collect() },
        };
        Ok((part, name.len() + "${}".len()))
    }
}

/// An invisible character at either end of a test's operand would make the test false with no
/// visible cause. Inside the operand it can be intended, as in an emoji sequence.
fn reject_invisible_ends(cursor: &Cursor) -> ParseResult<()> {
    let operand = cursor.rest;
    let end_index = operand.trim_end_matches(is_invisible).len();
    let index = if operand.starts_with(is_invisible) { 0 } else { end_index };
    if cursor.is_strict() && index < operand.len() {
        return cursor.fail_at(&operand[index..], "text that starts and ends with a visible character");
    }
    Ok(())
}
