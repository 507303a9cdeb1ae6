//! Makes a directory equal to a [`Listing`], and writes only the files that differ.
//!
//! `git clean` and `git reset` are not enough: they keep entries named `.git` and changed permissions, and they compare
//! timestamps in whole seconds.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::directory::{Owner, PRIVATE_MODE, reclaim_directory, remove_path};
use crate::error::CheckoutError;
use crate::file_stamp::FileStamp;
use crate::git::GitRunner;
use crate::listing::{Listing, TREE_NAME};

const DIRECTORY_MODE: u32 = 0o755;

/// The usual allocation unit of a file system.
const BLOCK_BYTES: u64 = 4096;

struct WrittenFile {
    object: Box<[u8]>,
    stamp: FileStamp,
}

pub(crate) struct WorkingTree {
    /// The tree's parent, which only its owner can enter. The tree itself has the usual modes, which `cp -a` preserves.
    root: PathBuf,
    owner: Option<Owner>,
    /// By their paths below `root`.
    files: HashMap<OsString, WrittenFile>,
    directories: HashSet<OsString>,
    /// The object of each `.gitattributes` file. They determine the content of other files.
    attributes: BTreeMap<OsString, Box<[u8]>>,
}

impl WorkingTree {
    pub fn new(root: PathBuf, owner: Option<Owner>) -> Self {
        Self { root, owner, files: HashMap::new(), directories: HashSet::new(), attributes: BTreeMap::new() }
    }

    pub fn get_root(&self) -> &Path {
        &self.root
    }

    pub fn get_path(&self) -> PathBuf {
        self.root.join(TREE_NAME)
    }

    pub fn compute_size(&self) -> u64 {
        let file_bytes: u64 = self.files.values().map(|file| file.stamp.size.next_multiple_of(BLOCK_BYTES)).sum();
        file_bytes + self.directories.len() as u64 * BLOCK_BYTES
    }

    /// The objects of `listing` must be in `git_directory`.
    pub fn update(&mut self, git: &GitRunner, git_directory: &Path, listing: Listing) -> Result<(), CheckoutError> {
        let attribute_files = listing.files.iter().filter(|(path, _)| path.as_bytes().ends_with(b"/.gitattributes"));
        let attributes = attribute_files.map(|(path, file)| (path.clone(), file.object.clone())).collect();
        if attributes != self.attributes {
            self.files.clear();
            self.attributes = attributes;
        }
        self.files.retain(|path, file| listing.files.get(path).is_some_and(|listed| listed.object == file.object));
        self.directories.retain(|path| listing.directories.contains(path));
        self.remove_unrecorded_entries()?;

        // Directories precede files, so that no path leads through a symbolic link, even if names ignore case.
        let mut new_directories: Vec<_> = listing.directories.difference(&self.directories).cloned().collect();
        new_directories.sort_unstable();
        for path in new_directories {
            fs::create_dir(self.root.join(&path))?;
            self.directories.insert(path);
        }

        let mut new_files: Vec<_> =
            listing.files.into_iter().filter(|(path, _)| !self.files.contains_key(path)).collect();
        new_files.sort_unstable_by(|(a, a_file), (b, b_file)| (a_file.module_index, a).cmp(&(b_file.module_index, b)));
        for files in new_files.chunk_by(|(_, a), (_, b)| a.module_index == b.module_index) {
            let module = &listing.modules[files[0].1.module_index];
            let paths: Vec<_> =
                files.iter().flat_map(|(path, _)| [&path.as_bytes()[module.path.len() + 1..], b"\0"]).collect();
            git.run_local(git_directory, &["read-tree", &module.commit])?;
            git.write_files(git_directory, &self.root.join(&module.path), &paths.concat())?;
        }
        for (path, file) in new_files {
            let full_path = self.root.join(&path);
            if let Some(owner) = self.owner {
                owner.take_ownership(&full_path)?;
            }
            self.files.insert(path, WrittenFile { object: file.object, stamp: FileStamp::read(&full_path)? });
        }
        Ok(())
    }

    /// Gives the directories to the tree's owner, children first. The files already belong to the owner.
    pub fn grant_access(&self) -> io::Result<()> {
        let Some(owner) = self.owner else { return Ok(()) };
        let mut directories: Vec<_> = self.directories.iter().collect();
        directories.sort_unstable();
        directories.iter().rev().try_for_each(|path| owner.take_ownership(&self.root.join(path)))?;
        owner.take_ownership(&self.root)
    }

    /// Reclaims the directories, and removes everything that is not recorded or has changed. Afterwards the records
    /// describe exactly what exists.
    pub fn remove_unrecorded_entries(&mut self) -> io::Result<()> {
        let mut recorded_files = std::mem::take(&mut self.files);
        let recorded_directories = std::mem::take(&mut self.directories);
        self.files.reserve(recorded_files.len());
        reclaim_directory(&self.root, PRIVATE_MODE)?;
        let mut pending = vec![OsString::new()];
        while let Some(prefix) = pending.pop() {
            for entry in self.root.join(&prefix).read_dir()?.collect::<io::Result<Vec<_>>>()? {
                let mut path = prefix.clone();
                path.push(entry.file_name());
                let metadata = entry.metadata()?;
                if metadata.is_dir() && recorded_directories.contains(&path) {
                    reclaim_directory(&entry.path(), DIRECTORY_MODE)?;
                    pending.push([&path, OsStr::new("/")].into_iter().collect());
                    self.directories.insert(path);
                } else if let Some(file) = recorded_files.remove(&path)
                    && file.stamp == FileStamp::from(&metadata)
                {
                    self.files.insert(path, file);
                } else {
                    remove_path(&entry.path())?;
                }
            }
        }
        Ok(())
    }
}
