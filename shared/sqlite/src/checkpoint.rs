//! Checkpoints that make a copy of the database file without its write-ahead log detectable.
//!
//! Each checkpoint writes `NEEDS_LOG` to the database file, and the next transaction deletes it in
//! the log. So it is visible only if the log is lost, or after a crash between the two. When any
//! program closes the last connection, SQLite's own checkpoint applies that deletion.

use rusqlite::Connection;

use crate::metadata;

pub(crate) const NEEDS_LOG: &str = "needs_log";

/// 32 MB of pages.
const MAX_PENDING_FRAMES: i64 = 4000;

pub(crate) fn run_checkpoint(connection: &Connection) -> rusqlite::Result<()> {
    metadata::set_value(connection, NEEDS_LOG, Some("true"))?;
    let result = connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()));
    metadata::set_value(connection, NEEDS_LOG, None).and(result)
}

/// Replaces SQLite's `wal_autocheckpoint`.
pub(crate) fn run_checkpoint_if_due(connection: &Connection) -> rusqlite::Result<()> {
    let mut statement = connection.prepare_cached("PRAGMA wal_checkpoint(NOOP)")?;
    let pending_frames = statement.query_row([], |row| Ok(row.get::<_, i64>(1)? - row.get::<_, i64>(2)?))?;
    if pending_frames >= MAX_PENDING_FRAMES {
        run_checkpoint(connection)?;
    }
    Ok(())
}
