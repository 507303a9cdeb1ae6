//! One empty file for each running command, which tells any server what may still be alive.
//!
//! The supervisor holds the file's lock, and deletes the file when the command has succeeded, or
//! its processes are dead or have outlasted the kill's timeout. So an unlocked file means that the
//! supervisor was killed.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use crate::process_tree::{POLL_INTERVAL, kill_trees};

/// Holds the run file's path. It marks the command's processes, whose ids could be reused.
pub(crate) const RUN_FILE_VARIABLE: &str = "HEADSYNC_RUN_FILE";

/// Returns the path, and the open file that holds the lock.
pub(crate) fn create_run_file(directory: &Path, prefix: &str) -> io::Result<(PathBuf, File)> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let path = directory.canonicalize()?.join(format!("{prefix}{}", Timestamp::now().as_nanosecond()));
    let file = File::create_new(&path)?;
    file.lock()?;
    Ok((path, file))
}

/// Waits up to `timeout` for the runs whose file name starts with `prefix`, and kills those that
/// have lost their supervisor. Returns whether all of them have ended.
pub(crate) async fn wait_for_runs(directory: &Path, prefix: &str, timeout: Duration) -> io::Result<bool> {
    let deadline = Instant::now() + timeout;
    loop {
        let mut have_all_ended = true;
        for path in list_run_files(directory, prefix)? {
            have_all_ended &= match clean_up_run(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => true,
                has_ended => has_ended?,
            };
        }
        if have_all_ended || deadline <= Instant::now() {
            return Ok(have_all_ended);
        }
        sleep(POLL_INTERVAL).await;
    }
}

fn list_run_files(directory: &Path, prefix: &str) -> io::Result<Vec<PathBuf>> {
    if !directory.try_exists()? {
        return Ok(Vec::new());
    }
    let entries = directory.canonicalize()?.read_dir()?.collect::<io::Result<Vec<_>>>()?;
    let matching = entries.iter().filter(|entry| entry.file_name().as_bytes().starts_with(prefix.as_bytes()));
    Ok(matching.map(|entry| entry.path()).collect())
}

/// Returns whether the run has ended.
fn clean_up_run(path: &Path) -> io::Result<bool> {
    let file = File::open(path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(false),
        result => result?,
    }
    // The supervisor may have deleted the file and exited since `open`. The command's background
    // processes must then survive.
    if !path.try_exists()? {
        return Ok(true);
    }
    let marker = [RUN_FILE_VARIABLE.as_bytes(), b"=", path.as_os_str().as_bytes()].concat();
    if kill_trees(|process| process.has_environment_entry(&marker))? > 0 {
        return Ok(false);
    }
    std::fs::remove_file(path).map(|()| true)
}
