//! Fetches a commit with its submodules, and lists what its working tree must contain.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use headsync_model::Sha;
use headsync_source::CloneAccess;
use url::Url;

use crate::error::CheckoutError;
use crate::git::GitRunner;
use crate::object_store::ObjectStore;
use crate::submodules::read_submodule_urls;

/// The working tree's name in its parent directory. Every path of a [`Listing`] starts with it.
pub(crate) const TREE_NAME: &str = "tree";

const MAX_SUBMODULE_COUNT: usize = 200;

pub struct Revision {
    pub access: CloneAccess,
    pub commit: Sha,
    pub submodules: SubmoduleScope,
}

/// Which submodules are fetched. The others are empty directories.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SubmoduleScope {
    SameSource,
    /// Only the repos that the default branch also has as submodules. The author of an untrusted commit could
    /// otherwise read any repo that the credential can.
    DefaultBranch,
}

pub(crate) struct ListedFile {
    /// The mode, type and object id, as `ls-tree` prints them.
    pub object: Box<[u8]>,
    pub module_index: usize,
}

/// The superproject or a submodule.
pub(crate) struct Module {
    pub path: OsString,
    pub commit: String,
    url: Url,
}

pub(crate) struct Listing {
    pub modules: Vec<Module>,
    pub files: HashMap<OsString, ListedFile>,
    pub directories: HashSet<OsString>,
}

impl Listing {
    pub fn create_empty() -> Self {
        Self { modules: Vec::new(), files: HashMap::new(), directories: HashSet::from([TREE_NAME.into()]) }
    }

    pub fn fetch(git: &GitRunner, store: &mut ObjectStore, revision: &Revision) -> Result<Self, CheckoutError> {
        let Revision { access, commit, submodules } = revision;
        let mut listing = Self::create_empty();
        listing.modules.push(Module { path: TREE_NAME.into(), commit: commit.to_string(), url: access.url.clone() });
        let mut allowed_urls = None;
        let mut module_index = 0;
        while let Some(module) = listing.modules.get(module_index) {
            store.fetch_commit(git, access, &module.url, &module.commit)?;
            let (commit, url, prefix) = (module.commit.clone(), module.url.clone(), module.path.clone());
            let output = git.run_local(store.get_path(), &["ls-tree", "-r", "-t", "-z", &commit])?;
            let gitlinks = listing.add_entries(module_index, &output)?;
            module_index += 1;
            if gitlinks.is_empty() {
                continue;
            }
            if *submodules == SubmoduleScope::DefaultBranch && allowed_urls.is_none() {
                let head = store.fetch_default_branch(git, access)?;
                let urls = read_submodule_urls(git, store.get_path(), head, &access.url, &access.base_url)?;
                allowed_urls = Some(urls.into_values().collect::<HashSet<_>>());
            }
            let mut urls = read_submodule_urls(git, store.get_path(), &commit, &url, &access.base_url)?;
            urls.retain(|_, url| allowed_urls.as_ref().is_none_or(|allowed| allowed.contains(url)));
            listing.modules.extend(gitlinks.into_iter().filter_map(|(path, commit)| {
                let url = urls.remove(path.to_str()?)?;
                Some(Module { path: Path::new(&prefix).join(path).into(), commit, url })
            }));
            if listing.modules.len() > 1 + MAX_SUBMODULE_COUNT {
                return Err(CheckoutError::Failed(format!("the commit has over {MAX_SUBMODULE_COUNT} submodules")));
            }
        }
        Ok(listing)
    }

    /// Adds the `output` of `ls-tree`. Returns the path in the module, and the commit, of each submodule.
    fn add_entries<'a>(
        &mut self,
        module_index: usize,
        output: &'a [u8],
    ) -> Result<Vec<(&'a OsStr, String)>, CheckoutError> {
        let mut gitlinks = Vec::new();
        for line in output.split(|byte| *byte == 0) {
            let Some(tab_index) = line.iter().position(|byte| *byte == b'\t') else { continue };
            let (object, relative_path) = (&line[..tab_index], OsStr::from_bytes(&line[tab_index + 1..]));
            let mut path = self.modules[module_index].path.clone();
            path.extend([OsStr::new("/"), relative_path]);
            if !self.is_valid_new_path(&path) {
                return Err(CheckoutError::Failed(format!("the commit has the invalid path {relative_path:?}")));
            }
            if let Some(commit) = object.strip_prefix(b"160000 commit ") {
                gitlinks.push((relative_path, String::from_utf8_lossy(commit).into_owned()));
                self.directories.insert(path);
            } else if object.starts_with(b"040000 ") {
                self.directories.insert(path);
            } else {
                self.files.insert(path, ListedFile { object: object.into(), module_index });
            }
        }
        Ok(gitlinks)
    }

    /// A crafted tree can name `..`, or list one name both as a symbolic link and as a directory.
    fn is_valid_new_path(&self, path: &OsStr) -> bool {
        let mut parts = path.as_bytes().rsplitn(2, |byte| *byte == b'/');
        let (name, parent) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        !matches!(name, b"" | b"." | b"..")
            && !name.eq_ignore_ascii_case(b".git")
            && self.directories.contains(OsStr::from_bytes(parent))
            && !self.directories.contains(path)
            && !self.files.contains_key(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_that_could_leave_the_tree_are_rejected() {
        for paths in [&[".."][..], &[".GIT"], &["/etc"], &["link", "link"], &["link", "link/file"]] {
            let mut listing = Listing::create_empty();
            let url = Url::parse("https://git.example/a").unwrap();
            listing.modules.push(Module { path: TREE_NAME.into(), commit: String::new(), url });
            let output = paths.iter().map(|path| format!("120000 blob 0\t{path}\0")).collect::<Vec<_>>().concat();
            assert!(listing.add_entries(0, output.as_bytes()).is_err(), "{paths:?}");
        }
    }
}
