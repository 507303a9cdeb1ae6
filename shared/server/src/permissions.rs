//! Makes the data directory's files private by their own modes, because a command's `user` may enter the directory.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use headsync_sqlite::SqliteStore;

/// SQLite creates each later `-wal` and `-shm` file with the database's mode.
pub(crate) fn restrict_data_files(directory: &Path) -> io::Result<()> {
    let database_files = ["", "-wal", "-shm"].map(|suffix| format!("{}{suffix}", SqliteStore::FILE_NAME));
    for name in database_files.iter().map(String::as_str).chain(["headsync.key", "headsync.lock"]) {
        let path = directory.join(name);
        let restrict_file = || match path.metadata()?.permissions().mode() {
            mode if mode & 0o077 == 0 => Ok(()),
            mode => fs::set_permissions(&path, Permissions::from_mode(mode & 0o700)),
        };
        match restrict_file() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            // The key may be a mounted secret.
            Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => {
                tracing::warn!(%error, "other users may be able to read {}", path.display());
            }
            result => result?,
        }
    }
    Ok(())
}
