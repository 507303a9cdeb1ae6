//! A database file that may be in use or incomplete: its verification, and its snapshots.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, ErrorCode};

use crate::checkpoint::NEEDS_LOG;
use crate::error::OpenError;
use crate::metadata;
use crate::store::SqliteStore;

const LOG_FILE_NAME: &str = "headsync.db-wal";

/// Takes no lock on its directory, so a server can run meanwhile.
pub struct DatabaseFile {
    connection: Connection,
    path: PathBuf,
    log_path: PathBuf,
}

fn get_file_size(path: &Path) -> io::Result<u64> {
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
        result => Ok(result?.len()),
    }
}

impl Drop for DatabaseFile {
    /// Closing the last connection deletes the log. After a crash that left `NEEDS_LOG` set, the
    /// directory would then look like an incomplete copy.
    fn drop(&mut self) {
        if !matches!(self.get_metadata(NEEDS_LOG), Ok(None)) {
            _ = self.connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
        }
    }
}

impl DatabaseFile {
    /// Returns `None` if the file in `directory` is missing, empty or has no tables.
    pub fn open(directory: &Path) -> Result<Option<Self>, OpenError> {
        let path = directory.join(SqliteStore::FILE_NAME);
        let log_path = directory.join(LOG_FILE_NAME);
        // SQLite would delete the log of an empty file.
        if get_file_size(&path)? == 0 {
            return if get_file_size(&log_path)? == 0 { Ok(None) } else { Err(OpenError::MissingDatabase) };
        }
        let file = Self { connection: Connection::open(&path)?, path, log_path };
        // A log that belongs to another database must not be merged into this one.
        file.connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let has_tables = file.verify_pages().map_err(|error| match error {
            OpenError::Sqlite(cause)
                if matches!(cause.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)) =>
            {
                OpenError::Corrupt(cause.to_string())
            }
            other => other,
        })?;
        file.connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        Ok(has_tables.then_some(file))
    }

    /// Returns whether the database has its tables.
    fn verify_pages(&self) -> Result<bool, OpenError> {
        // This first read compares the file's size with the page count in its header.
        let has_tables = self.connection.table_exists(None, "items")?;
        let page_size: u32 = self.connection.pragma_query_value(None, "page_size", |row| row.get(0))?;
        // That comparison misses a partial page, and is skipped if there is a log.
        if get_file_size(&self.log_path)? > 0 {
            let result: String = self.connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            if result != "ok" {
                return Err(OpenError::Corrupt(result.replace('\n', " ")));
            }
        } else if !get_file_size(&self.path)?.is_multiple_of(page_size.into()) {
            return Err(OpenError::Corrupt("its last page is incomplete".into()));
        }
        Ok(has_tables)
    }

    /// Whether the file was in use when it was separated from its write-ahead log.
    pub fn is_log_missing(&self) -> Result<bool, OpenError> {
        Ok(self.get_metadata(NEEDS_LOG)?.is_some() && get_file_size(&self.log_path)? == 0)
    }

    pub fn has_items(&self) -> Result<bool, OpenError> {
        Ok(self.connection.query_row("SELECT EXISTS (SELECT * FROM items)", [], |row| row.get(0))?)
    }

    pub fn get_metadata(&self, name: &str) -> Result<Option<String>, OpenError> {
        Ok(metadata::get_value(&self.connection, name)?)
    }

    /// Copies the state as of one transaction to the empty file `output_path`, and sets `values` in its metadata.
    pub fn write_snapshot(&self, output_path: &Path, values: &[(&str, &str)]) -> Result<(), OpenError> {
        let output_path = std::path::absolute(output_path)?;
        let path_bytes = output_path.as_os_str().as_encoded_bytes();
        self.connection.execute("VACUUM INTO CAST(?1 AS TEXT)", [path_bytes])?;
        let snapshot = Connection::open(&output_path)?;
        snapshot.execute_batch(metadata::SCHEMA)?;
        metadata::set_value(&snapshot, NEEDS_LOG, None)?;
        for (name, value) in values {
            metadata::set_value(&snapshot, name, Some(value))?;
        }
        Ok(())
    }
}
