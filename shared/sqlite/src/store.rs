//! The store on SQLite: write-ahead log, full sync.

use std::fs::{DirBuilder, File, TryLockError};
use std::ops::RangeInclusive;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use headsync_model::{Index, Key, KeyRange, StoreError};
use headsync_storage::{AppendOutcome, AppendRequest, Item, Store, Version, take_scan_page};
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};

use crate::error::{OpenError, to_store_error};
use crate::rows::{append_event, read_due_entry, read_item, write_item};
use crate::writer::Writer;
use crate::{checkpoint, metadata};

/// The layout of the table, as `PRAGMA user_version`.
const SCHEMA_VERSION: u32 = 1;

pub struct SqliteStore {
    /// For reads by key, which take microseconds and so stay on the caller's thread.
    lookup_connection: Mutex<Connection>,
    scan_connection: Arc<Mutex<Connection>>,
    writer: Writer,
    /// Timers live in one process's memory, so a second process would miss those of the first.
    _lock: File,
}

impl SqliteStore {
    pub const FILE_NAME: &str = "headsync.db";

    pub fn open(directory: &Path) -> Result<Self, OpenError> {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let lock = File::create(directory.join("headsync.lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::InUse,
            TryLockError::Error(error) => error.into(),
        })?;

        let path = directory.join(Self::FILE_NAME);
        let connection = Connection::open(&path)?;
        let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if version > SCHEMA_VERSION {
            return Err(OpenError::Newer(version));
        }
        // A page of 8 KiB holds a busy repo's record without overflow pages.
        connection.execute_batch(
            "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
             PRAGMA cache_size = -8192; PRAGMA journal_size_limit = 67108864; PRAGMA wal_autocheckpoint = 0;",
        )?;
        connection.execute_batch(include_str!("schema.sql"))?;
        connection.execute_batch(metadata::SCHEMA)?;
        connection.pragma_update(None, "user_version", SCHEMA_VERSION)?;
        checkpoint::run_checkpoint(&connection)?;
        let lookup_connection = Mutex::new(Connection::open(&path)?);
        let scan_connection = Arc::new(Mutex::new(Connection::open(&path)?));
        Ok(Self { lookup_connection, scan_connection, writer: Writer::start(connection)?, _lock: lock })
    }

    pub fn get_metadata(&self, name: &str) -> Result<Option<String>, StoreError> {
        metadata::get_value(&self.lookup_connection.lock().unwrap_or_else(PoisonError::into_inner), name)
            .map_err(to_store_error)
    }

    /// `None` deletes the value.
    pub async fn set_metadata(&self, name: &'static str, value: Option<String>) -> Result<(), StoreError> {
        self.writer
            .execute_write(move |connection| metadata::set_value(connection, name, value.as_deref()).map(|()| true))
            .await
            .map(drop)
    }

    /// Deletes in batches, so that webhook writes are not blocked for long.
    pub async fn delete_expired_items(&self, now: Timestamp) -> Result<(), StoreError> {
        let delete_batch = move |connection: &Connection| {
            let sql = "DELETE FROM items WHERE rowid IN (SELECT rowid FROM items WHERE expires < ?1 LIMIT 500)";
            Ok(connection.prepare_cached(sql)?.execute([now.as_millisecond()])? > 0)
        };
        while self.writer.execute_write(delete_batch).await? {}
        Ok(())
    }

    /// Runs `scan` on a blocking thread.
    async fn run_scan<T: Send + 'static>(
        &self,
        scan: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let connection = Arc::clone(&self.scan_connection);
        let task =
            tokio::task::spawn_blocking(move || scan(&connection.lock().unwrap_or_else(PoisonError::into_inner)));
        task.await.map_err(to_store_error)?.map_err(to_store_error)
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError> {
        let connection = self.lookup_connection.lock().unwrap_or_else(PoisonError::into_inner);
        let mut select =
            connection.prepare_cached("SELECT * FROM items WHERE pk = ?1 AND sk = ?2").map_err(to_store_error)?;
        select.query_row([&key.partition, &key.sort], read_item).optional().map_err(to_store_error)
    }

    async fn put(&self, item: Item, expected_version: Option<Version>) -> Result<(), StoreError> {
        let is_written =
            self.writer.execute_write(move |connection| write_item(connection, &item, expected_version)).await?;
        if is_written { Ok(()) } else { Err(StoreError::Conflict) }
    }

    async fn delete(&self, key: &Key) -> Result<(), StoreError> {
        let key = [key.partition.clone(), key.sort.clone()];
        let delete = move |connection: &Connection| {
            Ok(connection.prepare_cached("DELETE FROM items WHERE pk = ?1 AND sk = ?2")?.execute(key)? > 0)
        };
        self.writer.execute_write(delete).await.map(drop)
    }

    async fn append(&self, request: AppendRequest) -> Result<AppendOutcome, StoreError> {
        let is_appended = self.writer.execute_write(move |connection| append_event(connection, request)).await?;
        Ok(if is_appended { AppendOutcome::Appended } else { AppendOutcome::Duplicate })
    }

    async fn list(&self, range: &KeyRange) -> Result<Vec<Item>, StoreError> {
        let KeyRange { index, partition, first, last, limit } = range.clone();
        let sql = match index {
            Index::Primary => "SELECT * FROM items WHERE pk = ?1 AND sk BETWEEN ?2 AND ?3 ORDER BY sk LIMIT ?4",
            Index::Group => {
                "SELECT * FROM items WHERE group_pk = ?1 AND group_sk BETWEEN ?2 AND ?3 ORDER BY group_sk LIMIT ?4"
            }
        };
        self.run_scan(move |connection| {
            connection
                .prepare_cached(sql)?
                .query_map(params![partition, first, last, to_sql_limit(limit)], read_item)?
                .collect()
        })
        .await
    }

    async fn scan(&self, after: Option<&Key>) -> Result<Vec<Item>, StoreError> {
        let after = after.map_or_else(Default::default, |key| [key.partition.clone(), key.sort.clone()]);
        let read_page = move |connection: &Connection| {
            let mut select =
                connection.prepare_cached("SELECT * FROM items WHERE (pk, sk) > (?1, ?2) ORDER BY pk, sk")?;
            take_scan_page(select.query_map(after, read_item)?)
        };
        self.run_scan(read_page).await
    }

    async fn list_due(
        &self,
        times: RangeInclusive<Timestamp>,
        limit: usize,
    ) -> Result<Vec<(Timestamp, Key)>, StoreError> {
        let sql = "SELECT pk, sk, due FROM items WHERE due BETWEEN ?1 AND ?2 ORDER BY due LIMIT ?3";
        let [from, until] = [times.start(), times.end()].map(|time| time.as_millisecond());
        self.run_scan(move |connection| {
            connection.prepare_cached(sql)?.query_map([from, until, to_sql_limit(limit)], read_due_entry)?.collect()
        })
        .await
    }
}

fn to_sql_limit(limit: usize) -> i64 {
    i64::try_from(limit).unwrap_or(i64::MAX)
}
