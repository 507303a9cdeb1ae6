//! Parses the name and the `RETENTION` of a `QUEUE` declaration.

use crate::parse::cursor::Cursor;
use crate::parse::error::ParseResult;
use crate::retention::Retention;

/// A queue's name is used as a directory name and in store keys.
pub(super) fn parse_queue_name<'a>(cursor: &mut Cursor<'a>) -> ParseResult<&'a str> {
    let name = cursor.expect_word("the queue's name")?;
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if name.len() > 100 || name.starts_with('.') || !name.chars().all(is_allowed) {
        return cursor.fail_at(name, "a name of up to 100 letters, digits, `-`, `_` and `.`");
    }
    Ok(name)
}

pub(super) fn parse_retention(cursor: &mut Cursor) -> ParseResult<Retention> {
    let mut retention = Retention::default();
    parse_bound(cursor, &mut retention)?;
    cursor.skip_to_token();
    retention.is_disjunction = cursor.consume_keyword("OR");
    let has_implicit_and = retention.max_count.is_some() && cursor.rest.starts_with(|c: char| c.is_ascii_digit());
    if retention.is_disjunction || cursor.consume_keyword("AND") || has_implicit_and {
        parse_bound(cursor, &mut retention)?;
    }
    Ok(retention)
}

fn parse_bound(cursor: &mut Cursor, retention: &mut Retention) -> ParseResult<()> {
    const EXPECTED: &str = "LAST n, or n DAYS";
    cursor.expect_token(EXPECTED)?;
    let is_count = cursor.consume_keyword("LAST");
    let word = cursor.expect_word(EXPECTED)?;
    let Ok(number) = word.parse::<u32>() else { return cursor.fail_at(word, EXPECTED) };
    let is_duplicate = if !is_count && cursor.consume_keyword("DAYS") {
        retention.max_age_days.replace(number.into()).is_some()
    } else {
        retention.max_count.replace(number as usize).is_some()
    };
    if is_duplicate { cursor.fail_at(word, "at most one count (LAST n) and one age (n DAYS)") } else { Ok(()) }
}
