//! A bare repository with the commits of one repo and its submodules. No command is given its path.

use std::collections::{BTreeMap, HashSet};
use std::fs::DirBuilder;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use headsync_source::CloneAccess;
use url::Url;

use crate::directory::{PRIVATE_MODE, remove_path};
use crate::error::CheckoutError;
use crate::file_stamp::{FileStamp, read_stamps};
use crate::git::GitRunner;

/// Each fetch adds a pack, and nothing collects garbage, so the repository is recreated after this many.
const MAX_FETCH_COUNT: usize = 300;

const SHA256_HEX_LENGTH: usize = 64;

pub(crate) struct ObjectStore {
    path: PathBuf,
    /// Every file, as git left it. Empty if the repository has to be created.
    stamps: BTreeMap<PathBuf, FileStamp>,
    fetched_commits: HashSet<(Url, String)>,
    fetch_count: usize,
}

impl ObjectStore {
    pub fn new(path: PathBuf) -> Self {
        Self { path, stamps: BTreeMap::new(), fetched_commits: HashSet::new(), fetch_count: 0 }
    }

    pub fn get_path(&self) -> &Path {
        &self.path
    }

    pub fn compute_size(&self) -> u64 {
        self.stamps.values().map(|stamp| stamp.size).sum()
    }

    /// Recreates the repository if any of its files, such as `config`, has changed since [`Self::record_stamps`].
    /// The length of `commit` selects the hash function.
    pub fn verify_or_create(&mut self, git: &GitRunner, commit: &str) -> Result<(), CheckoutError> {
        if self.fetch_count < MAX_FETCH_COUNT && read_stamps(&self.path).is_ok_and(|stamps| stamps == self.stamps) {
            return Ok(());
        }
        *self = Self::new(self.path.clone());
        remove_path(&self.path)?;
        DirBuilder::new().mode(PRIVATE_MODE).create(&self.path)?;
        let mut arguments = vec!["init", "--quiet", "--bare", "--template="];
        if commit.len() == SHA256_HEX_LENGTH {
            arguments.push("--object-format=sha256");
        }
        git.run_local(&self.path, &arguments).map(drop)
    }

    pub fn record_stamps(&mut self) -> io::Result<()> {
        self.stamps = read_stamps(&self.path)?;
        Ok(())
    }

    /// Sends no request if `commit` is cached.
    pub fn fetch_commit(
        &mut self,
        git: &GitRunner,
        access: &CloneAccess,
        url: &Url,
        commit: &str,
    ) -> Result<(), CheckoutError> {
        let key = (url.clone(), commit.to_owned());
        if !self.fetched_commits.contains(&key) {
            // The next fetch from `url` reports this ref, and receives only the objects that differ.
            let url_hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(url);
            self.fetch_count += 1;
            git.fetch_commit(&self.path, access, url, &format!("+{commit}:refs/latest/{url_hash:x}"))?;
            self.fetched_commits.insert(key);
        }
        Ok(())
    }

    /// Fetches the head of the repo's default branch, and returns the name of its local ref.
    pub fn fetch_default_branch(
        &mut self,
        git: &GitRunner,
        access: &CloneAccess,
    ) -> Result<&'static str, CheckoutError> {
        const LOCAL_REF: &str = "refs/latest/default-branch";
        self.fetch_count += 1;
        git.fetch_commit(&self.path, access, &access.url, &format!("+HEAD:{LOCAL_REF}"))?;
        Ok(LOCAL_REF)
    }
}
