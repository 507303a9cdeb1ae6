//! Rejects a file that would take too much memory to parse.

use crate::document::iter_tokens;
use crate::error::ConfigError;

/// The maximum size of a configuration file.
pub const MAX_CONFIG_BYTES: usize = 32 << 20;

/// Tokens are keys, values, punctuation, runs of spaces, comments and line breaks. A site has about 50.
const MAX_TABLE_TOKEN_COUNT: usize = 1_000_000;
const MAX_FILE_TOKEN_COUNT: usize = 10_000_000;

pub(crate) fn check_size(text: &str) -> Result<(), ConfigError> {
    if text.len() > MAX_CONFIG_BYTES {
        return Err(ConfigError::new(format!("the file is larger than {} MiB", MAX_CONFIG_BYTES >> 20)));
    }
    // A token has at least one byte.
    if text.len() < MAX_TABLE_TOKEN_COUNT {
        return Ok(());
    }
    let mut table_start_index = 0;
    for (index, (token, starts_header)) in iter_tokens(text).enumerate() {
        if starts_header {
            table_start_index = index;
        }
        let message = if index - table_start_index > MAX_TABLE_TOKEN_COUNT {
            format!(
                "this table has more than {MAX_TABLE_TOKEN_COUNT} TOML tokens; shorten its arrays, \
                 and give each site its own `[[site]]` table"
            )
        } else if index > MAX_FILE_TOKEN_COUNT {
            format!("the file has more than {MAX_FILE_TOKEN_COUNT} TOML tokens; match repos with a pattern")
        } else {
            continue;
        };
        return Err(ConfigError::at_offset(text, token.span().start(), message));
    }
    Ok(())
}
