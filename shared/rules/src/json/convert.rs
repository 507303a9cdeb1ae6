//! Converts the text of a `SET` to a JSON value.

use std::iter::Peekable;

use crate::json::value::{Json, JsonError, JsonType, quote_string};
use crate::text::{TrackedText, Trust};

const MAX_NESTING_DEPTH: usize = 64;
const MAX_EXPONENT: i64 = 1000;

/// Bounds an array or an object, whose JSON can be 170 times as long as the text: `1e999` has 1,000 digits.
const MAX_VALUE_BYTES: usize = 32 << 20;

#[derive(Debug)]
pub(crate) enum ConvertError {
    /// The text is not of the requested type, which makes `SET` false.
    TypeMismatch,
    /// Ends the evaluation with this message.
    LimitExceeded(String),
}

/// If `requested_type` is `None`, the type is inferred from `text`.
pub(crate) fn convert_text(text: TrackedText, requested_type: Option<JsonType>) -> Result<Json, ConvertError> {
    let json = match requested_type.unwrap_or_else(|| infer_type(&text.text)) {
        JsonType::String => return Ok(Json::from_text(text)),
        JsonType::Null => "null".into(),
        JsonType::Boolean => text.text.eq_ignore_ascii_case("true").to_string(),
        JsonType::Number => normalize_number(&text.text).ok_or(ConvertError::TypeMismatch)?,
        JsonType::Array | JsonType::Object => to_standard_json(&text)?,
    };
    match Json::parse(json.into(), text.get_trust()) {
        Ok(value) if requested_type.is_none_or(|expected| expected == value.get_type()) => Ok(value),
        Err(error @ JsonError::TooManyMembers) => Err(ConvertError::LimitExceeded(format!("the value {error}"))),
        _ => Err(ConvertError::TypeMismatch),
    }
}

fn infer_type(text: &str) -> JsonType {
    if matches!(text, "true" | "false") {
        JsonType::Boolean
    } else if text == "null" {
        JsonType::Null
    } else if text.starts_with('{') {
        JsonType::Object
    } else if text.starts_with('[') {
        JsonType::Array
    } else if split_decimal(text).is_some() {
        JsonType::Number
    } else {
        JsonType::String
    }
}

/// Returns the sign, integer part and fraction of `-?digits[.digits]`.
fn split_decimal(text: &str) -> Option<(&str, &str, &str)> {
    let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
    let (integer, fraction) = digits.split_once('.').unwrap_or((digits, "0"));
    let are_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    (are_digits(integer) && are_digits(fraction)).then_some((sign, integer, fraction))
}

/// Returns the shortest form without an exponent. It operates on digits, so a long id stays exact.
fn normalize_number(text: &str) -> Option<String> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent = exponent.parse().ok().filter(|exponent| (-MAX_EXPONENT..=MAX_EXPONENT).contains(exponent))?;
    let (sign, integer, fraction) = split_decimal(mantissa)?;
    let padding = "0".repeat(i64::unsigned_abs(exponent) as usize);
    let digits = format!("{padding}{integer}{fraction}{padding}");
    let (integer, fraction) = digits.split_at((padding.len() + integer.len()).checked_add_signed(exponent as isize)?);
    Some(match (integer.trim_start_matches('0'), fraction.trim_end_matches('0')) {
        ("", "") => "0".into(),
        (integer, "") => format!("{sign}{integer}"),
        (integer, fraction) => format!("{sign}{integer:0>1}.{fraction}"),
    })
}

/// Converts JSON whose strings may be unquoted or single-quoted to standard JSON.
fn to_standard_json(text: &TrackedText) -> Result<String, ConvertError> {
    let spans = text.split_by_trust();
    let characters = spans.iter().flat_map(|(span, trust)| span.chars().map(|character| (character, *trust)));
    let mut reader = LenientJsonReader { characters: characters.peekable(), output: String::new() };
    let is_complete = reader.read_value(0).is_some() && reader.peek_token().is_none();
    if reader.output.len() > MAX_VALUE_BYTES {
        return Err(ConvertError::LimitExceeded(format!("the value is larger than {} MiB", MAX_VALUE_BYTES >> 20)));
    }
    if is_complete { Ok(reader.output) } else { Err(ConvertError::TypeMismatch) }
}

/// Each `read_` method appends standard JSON to `output`, and returns `None` on a syntax error.
struct LenientJsonReader<I: Iterator> {
    characters: Peekable<I>,
    output: String,
}

impl<I: Iterator<Item = (char, Trust)>> LenientJsonReader<I> {
    /// Skips whitespace and returns the next character without consuming it.
    fn peek_token(&mut self) -> Option<char> {
        while self.characters.next_if(|(character, _)| character.is_ascii_whitespace()).is_some() {}
        self.characters.peek().map(|(character, _)| *character)
    }

    fn read_symbol(&mut self, expected: char) -> Option<()> {
        if self.peek_token()? != expected {
            return None;
        }
        self.characters.next();
        self.output.push(expected);
        Some(())
    }

    fn read_value(&mut self, depth: usize) -> Option<()> {
        if depth >= MAX_NESTING_DEPTH || self.output.len() > MAX_VALUE_BYTES {
            return None;
        }
        let opening_bracket = self.peek_token()?;
        let closing_bracket = match opening_bracket {
            '[' => ']',
            '{' => '}',
            _ => return self.read_scalar(),
        };
        self.read_symbol(opening_bracket)?;
        let mut is_first = true;
        while self.read_symbol(closing_bracket).is_none() {
            if !is_first {
                self.read_symbol(',')?;
            }
            is_first = false;
            if opening_bracket == '{' {
                self.read_key()?;
                self.read_symbol(':')?;
            }
            self.read_value(depth + 1)?;
        }
        Some(())
    }

    fn read_key(&mut self) -> Option<()> {
        if matches!(self.peek_token()?, '"' | '\'') {
            return self.read_string();
        }
        let key = self.take_unquoted_text(",[]{}:")?;
        self.output.push_str(&quote_string(&key));
        Some(())
    }

    fn read_scalar(&mut self) -> Option<()> {
        if matches!(self.peek_token()?, '"' | '\'') {
            return self.read_string();
        }
        let text = self.take_unquoted_text(",[]{}")?;
        if matches!(text.as_str(), "true" | "false" | "null") {
            self.output.push_str(&text);
        } else {
            self.output.push_str(&normalize_number(&text).unwrap_or_else(|| quote_string(&text)));
        }
        Some(())
    }

    /// Consumes the text before the next of `delimiters`. Returns `None` if that text is blank.
    fn take_unquoted_text(&mut self, delimiters: &str) -> Option<String> {
        let mut text = String::new();
        while let Some((character, _)) = self.characters.next_if(|(character, _)| !delimiters.contains(*character)) {
            text.push(character);
        }
        text.truncate(text.trim_end().len());
        if text.is_empty() { None } else { Some(text) }
    }

    /// Inside trusted quotes, untrusted quotes and backslashes are literal characters.
    fn read_string(&mut self) -> Option<()> {
        let (quote, quote_trust) = self.characters.next()?;
        self.output.push('"');
        loop {
            let (character, trust) = self.characters.next()?;
            let is_syntax = quote_trust == Trust::Untrusted || trust == Trust::Trusted;
            if character == quote && is_syntax {
                break;
            }
            match character {
                '\\' if is_syntax => match self.characters.next()?.0 {
                    '\'' => self.output.push('\''),
                    escaped => self.output.extend(['\\', escaped]),
                },
                '"' | '\\' => self.output.extend(['\\', character]),
                '\0'..' ' => self.output.push_str(&format!("\\u{:04x}", character as u32)),
                _ => self.output.push(character),
            }
        }
        self.output.push('"');
        Some(())
    }
}
