//! Operations on directories that another user has owned.
//!
//! A process of that user could replace a directory with a symbolic link while the server, as root, works in it. So
//! the server reclaims each directory before it reads the entries, parents first. No other user can then rename them.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;

use rustix::process::{getegid, geteuid};

pub(crate) const PRIVATE_MODE: u32 = 0o700;

/// A directory with a longer path is moved before its removal, so that no path exceeds `PATH_MAX`.
const MAX_REMOVAL_PATH_BYTES: usize = 700;

/// The user who owns a checkout while a command uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
}

impl Owner {
    pub(crate) fn take_ownership(self, path: &Path) -> io::Result<()> {
        lchown(path, Some(self.uid), Some(self.gid))
    }
}

/// Makes the server the owner of the directory `path`, and sets its `mode`. The server must own its parent.
pub(crate) fn reclaim_directory(path: &Path, mode: u32) -> io::Result<()> {
    let metadata = path.symlink_metadata()?;
    if !metadata.is_dir() {
        return Err(ErrorKind::NotADirectory.into());
    }
    let server = Owner { uid: geteuid().as_raw(), gid: getegid().as_raw() };
    if metadata.uid() != server.uid {
        server.take_ownership(path)?;
        // A default ACL would let the previous owner write to new subdirectories.
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::lremovexattr(path, "system.posix_acl_default");
    } else if metadata.mode() & 0o7777 == mode {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Removes `root`, if it exists. Unlike `remove_dir_all`, it handles read-only directories, and does not recurse on the
/// stack, which a deep tree would overflow.
pub(crate) fn remove_path(root: &Path) -> io::Result<()> {
    match root.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        metadata if !metadata.as_ref().is_ok_and(fs::Metadata::is_dir) => return fs::remove_file(root),
        _ => reclaim_directory(root, PRIVATE_MODE)?,
    }
    let mut directories = vec![root.to_owned()];
    let mut index = 0;
    while let Some(directory) = directories.get(index) {
        for entry in directory.read_dir()?.collect::<io::Result<Vec<_>>>()? {
            let mut path = entry.path();
            if !entry.file_type()?.is_dir() {
                fs::remove_file(path)?;
                continue;
            }
            reclaim_directory(&path, PRIVATE_MODE)?;
            if path.as_os_str().len() > MAX_REMOVAL_PATH_BYTES {
                let short_path = tempfile::tempdir_in(root)?.keep();
                fs::rename(&path, &short_path)?;
                path = short_path;
            }
            directories.push(path);
        }
        index += 1;
    }
    directories.iter().rev().try_for_each(fs::remove_dir)
}
