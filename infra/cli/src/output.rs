//! Formats text for a terminal.

use std::fmt::Display;
use std::io::{Write, stdout};

use anyhow::Result;
use comfy_table::{Table, presets};
use headsync_model::Sha;
use jiff::Timestamp;

/// Unlike `println!`, does not panic on a closed pipe.
pub fn print_line(text: impl Display) -> Result<()> {
    Ok(writeln!(stdout(), "{text}")?)
}

pub fn format_table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(header)
        .add_rows(rows.into_iter().map(|row| row.map(|cell| escape_text(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// Escapes control characters and bidirectional overrides. Branch names and errors are untrusted input.
pub fn escape_text(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Like [`escape_text`], but keeps line feeds.
pub fn escape_multiline_text(text: &str) -> String {
    text.split('\n').map(escape_text).collect::<Vec<_>>().join("\n")
}

/// For a command that the user copies to a shell.
pub fn quote_shell_word(word: &str) -> String {
    shlex::try_quote(&escape_text(word)).unwrap_or_default().into_owned()
}

/// One line of `route --explain` or `event replay --dry`. `condition` is `None` for a line that has no condition.
pub fn format_trace_step(line_number: usize, condition: Option<bool>) -> String {
    let result = condition.map_or("ran".into(), |value| value.to_string());
    format!("{line_number:>4} {result:<5}")
}

pub fn format_time(time: Option<Timestamp>) -> String {
    time.map_or("-".into(), |time| format!("{time:.0}"))
}

pub fn format_commit(sha: Option<&Sha>) -> String {
    sha.map_or("-", Sha::as_short_str).to_owned()
}

pub fn abbreviate_sha(sha: &str) -> &str {
    sha.get(..Sha::SHORT_LENGTH).unwrap_or(sha)
}

/// Such as "1 site" or "2 branches".
pub fn format_count(count: usize, noun: &str) -> String {
    let plural_suffix = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { plural_suffix })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_and_bidirectional_overrides_are_escaped() {
        assert_eq!(escape_text("é\x1b[2J\u{202e}\n"), r"é\u{1b}[2J\u{202e}\n");
        assert_eq!(escape_multiline_text("a\r\nb"), "a\\r\nb");
    }
}
