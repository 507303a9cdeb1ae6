//! Detects that a file has changed, without reading it.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The coarsest resolution of a file system's timestamps, in milliseconds.
const MAX_RESOLUTION_MS: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct FileStamp {
    inode: u64,
    ctime: (i64, i64),
    pub size: u64,
}

impl From<&Metadata> for FileStamp {
    fn from(metadata: &Metadata) -> Self {
        Self { inode: metadata.ino(), ctime: (metadata.ctime(), metadata.ctime_nsec()), size: metadata.len() }
    }
}

impl FileStamp {
    /// Does not follow a symbolic link.
    pub fn read(path: &Path) -> io::Result<Self> {
        Ok(Self::from(&path.symlink_metadata()?))
    }
}

/// The stamps of `root` and of everything below it.
pub(crate) fn read_stamps(root: &Path) -> io::Result<BTreeMap<PathBuf, FileStamp>> {
    let mut stamps = BTreeMap::new();
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        let metadata = path.symlink_metadata()?;
        if metadata.is_dir() {
            for entry in path.read_dir()? {
                pending.push(entry?.path());
            }
        }
        stamps.insert(path, FileStamp::from(&metadata));
    }
    Ok(stamps)
}

/// Waits until the clock of the file system that holds `directory` has advanced. A write within the same tick as a
/// recorded stamp would not change the ctime.
pub(crate) fn wait_for_clock_tick(directory: &Path) -> io::Result<()> {
    let permissions = directory.metadata()?.permissions();
    let read_clock = || {
        fs::set_permissions(directory, permissions.clone())?;
        FileStamp::read(directory).map(|stamp| stamp.ctime)
    };
    let start = read_clock()?;
    for _ in 0..MAX_RESOLUTION_MS {
        if read_clock()? != start {
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
