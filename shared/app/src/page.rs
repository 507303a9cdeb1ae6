//! Paginated responses and their cursors.

use headsync_model::Key;
use headsync_storage::Error;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The maximum number of rows in one [`Page`], which keeps a response well within Lambda's 6 MB.
pub(crate) const PAGE_SIZE: usize = 2000;

/// One page of a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The value to pass as `after` to get the next page. Null on the last page.
    pub next: Option<String>,
}

/// A position in a list that spans numbered partitions. The default is the start of the list.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cursor {
    pub partition: u64,
    /// The last sort key that was read in `partition`, or empty for its start.
    pub sort_key: String,
}

impl Cursor {
    pub fn new(partition: u64, sort_key: impl Into<String>) -> Self {
        Self { partition, sort_key: sort_key.into() }
    }

    pub fn parse(after: Option<&str>) -> Result<Self, Error> {
        let Some(after) = after else { return Ok(Self::default()) };
        if let Some((partition, sort_key)) = after.split_once('/')
            && let Ok(partition) = partition.parse()
            && Key::is_valid_part(sort_key)
        {
            return Ok(Self::new(partition, sort_key));
        }
        Err(build_cursor_error())
    }

    pub fn encode(&self) -> String {
        format!("{}/{}", self.partition, self.sort_key)
    }
}

pub(crate) fn build_cursor_error() -> Error {
    Error::InvalidRequest("`after` is not a cursor from this API".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cursor_keeps_slashes_in_its_sort_key() {
        let cursor = Cursor::new(7, "12#docs/a");
        assert_eq!(Cursor::parse(Some(&cursor.encode())).unwrap(), cursor);
    }

    #[test]
    fn malformed_cursor_is_refused() {
        for after in ["", "7", "x/key", "-1/key"] {
            assert!(matches!(Cursor::parse(Some(after)), Err(Error::InvalidRequest(_))), "{after:?}");
        }
    }
}
