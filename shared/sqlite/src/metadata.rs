//! Named values about the database itself. An export does not include them.

use rusqlite::{Connection, OptionalExtension};

pub(crate) const SCHEMA: &str =
    "CREATE TABLE IF NOT EXISTS metadata (name TEXT NOT NULL PRIMARY KEY, value TEXT NOT NULL) STRICT";

pub(crate) fn get_value(connection: &Connection, name: &str) -> rusqlite::Result<Option<String>> {
    // A database that a format 1 release wrote has no such table.
    if !connection.table_exists(None, "metadata")? {
        return Ok(None);
    }
    connection.query_row("SELECT value FROM metadata WHERE name = ?1", [name], |row| row.get(0)).optional()
}

/// `None` deletes the value.
pub(crate) fn set_value(connection: &Connection, name: &str, value: Option<&str>) -> rusqlite::Result<()> {
    match value {
        Some(value) => connection.execute("REPLACE INTO metadata VALUES (?1, ?2)", [name, value])?,
        None => connection.execute("DELETE FROM metadata WHERE name = ?1", [name])?,
    };
    Ok(())
}
