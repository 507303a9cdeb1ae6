//! Errors from opening a database, and from using it.

use headsync_model::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("another headsync is using it")]
    InUse,
    #[error("the database was written by a newer headsync (schema {0}); upgrade this one")]
    Newer(u32),
    #[error(
        "headsync.db is missing or empty, but headsync.db-wal exists. Restore the whole directory from a `headsync backup`"
    )]
    MissingDatabase,
    #[error(
        "headsync.db is truncated or corrupt, or headsync.db-wal belongs to another copy of it ({0}). \
         Restore the whole directory from a `headsync backup`"
    )]
    Corrupt(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
}

pub(crate) fn to_store_error(error: impl ToString) -> StoreError {
    StoreError::Unavailable(error.to_string())
}
