#![cfg(test)]

use std::path::Path;

use headsync_model::{Index, Key, KeyRange};
use headsync_sqlite::{DatabaseFile, OpenError, SqliteStore};
use headsync_storage::{Inbox, Item, Store};
use jiff::Timestamp;

fn create_item(key: Key, expiry_second: Option<i64>) -> Item {
    let expires_at = expiry_second.map(|expiry_second| Timestamp::constant(expiry_second, 0));
    Item { key, version: 1, body: "x".repeat(2000), inbox: Inbox::default(), due_at: None, group_key: None, expires_at }
}

#[tokio::test]
async fn satisfies_the_store_contract() {
    let directory = tempfile::tempdir().unwrap();
    headsync_simulator::contract::verify_store(&SqliteStore::open(directory.path()).unwrap(), "test-").await;
}

#[tokio::test]
async fn only_expired_items_are_deleted() {
    let directory = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(directory.path()).unwrap();
    let build_key = |expiry_second: Option<i64>| Key::new("p", format!("{expiry_second:?}"));
    for expiry_second in [Some(10), Some(30), None] {
        store.put(create_item(build_key(expiry_second), expiry_second), None).await.unwrap();
    }
    store.delete_expired_items(Timestamp::constant(20, 0)).await.unwrap();
    for (expiry_second, is_kept) in [(Some(10), false), (Some(30), true), (None, true)] {
        assert_eq!(store.get(&build_key(expiry_second)).await.unwrap().is_some(), is_kept);
    }
}

#[tokio::test]
async fn file_stops_growing_when_items_expire_as_fast_as_they_are_written() {
    let directory = tempfile::tempdir().unwrap();
    let mut sizes = Vec::new();
    for iteration in 0..8 {
        let store = SqliteStore::open(directory.path()).unwrap();
        let puts = (0..500).map(|number| {
            store.put(create_item(Key::new(format!("{number}#{iteration}"), "-"), Some(iteration)), None)
        });
        futures::future::try_join_all(puts).await.unwrap();
        store.delete_expired_items(Timestamp::constant(iteration - 1, 0)).await.unwrap();
        drop(store);
        sizes.push(directory.path().join("headsync.db").metadata().unwrap().len());
    }
    assert!(sizes[0] * 2 < sizes[3] && sizes[7] < sizes[3] * 21 / 20, "{sizes:?}");
}

#[test]
fn refuses_a_second_process_and_a_newer_schema() {
    let directory = tempfile::tempdir().unwrap();
    let first = SqliteStore::open(directory.path()).unwrap();
    assert!(matches!(SqliteStore::open(directory.path()), Err(OpenError::InUse)));
    drop(first);
    rusqlite::Connection::open(directory.path().join("headsync.db"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    assert!(matches!(SqliteStore::open(directory.path()), Err(OpenError::Newer(99))));
}

#[tokio::test]
async fn copy_without_its_log_is_detected_after_any_number_of_checkpoints() {
    let directory = tempfile::tempdir().unwrap();
    let copy_directory = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(directory.path()).unwrap();
    let is_log_missing = |directory: &Path| DatabaseFile::open(directory).unwrap().unwrap().is_log_missing().unwrap();
    for index in 0..100 {
        let item = Item { body: "x".repeat(1 << 20), ..create_item(Key::new("p", index.to_string()), None) };
        store.put(item, None).await.unwrap();
    }
    let get_size = |name: &str| directory.path().join(name).metadata().unwrap().len();
    assert!(get_size("headsync.db") > 60 << 20 && get_size("headsync.db-wal") < 40 << 20);
    assert!(!is_log_missing(directory.path()));
    std::fs::copy(directory.path().join(SqliteStore::FILE_NAME), copy_directory.path().join(SqliteStore::FILE_NAME))
        .unwrap();
    assert!(is_log_missing(copy_directory.path()));

    drop(store);
    assert!(!is_log_missing(directory.path()));
}

#[test]
fn log_survives_a_reader_after_a_crash_during_a_checkpoint() {
    let directory = tempfile::tempdir().unwrap();
    drop(SqliteStore::open(directory.path()).unwrap());
    // Leaves the files as a crash does between setting and deleting `needs_log`.
    let connection = rusqlite::Connection::open(directory.path().join(SqliteStore::FILE_NAME)).unwrap();
    connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    connection.execute("REPLACE INTO metadata VALUES ('needs_log', 'true')", []).unwrap();
    drop(connection);

    for open_count in 1..=2 {
        let database = DatabaseFile::open(directory.path()).unwrap().unwrap();
        assert!(!database.is_log_missing().unwrap(), "open_count = {open_count}");
    }
}

#[tokio::test]
async fn body_with_invalid_utf8_does_not_fail_the_listing_of_other_items() {
    let directory = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(directory.path()).unwrap();
    for sort in ["corrupt", "intact"] {
        store.put(create_item(Key::new("p", sort), None), None).await.unwrap();
    }
    let connection = rusqlite::Connection::open(directory.path().join(SqliteStore::FILE_NAME)).unwrap();
    connection.execute("UPDATE items SET body = CAST(x'22ff22' AS TEXT) WHERE sk = 'corrupt'", []).unwrap();

    let items = store.list(&KeyRange::new(Index::Primary, "p")).await.unwrap();
    assert!(serde_json::from_str::<String>(&items[0].body).is_err(), "{}", items[0].body);
    assert_eq!(items[1].body.len(), 2000);
}
