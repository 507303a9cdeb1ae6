//! The `ls-refs` command.

use std::collections::BTreeMap;

use headsync_model::{Sha, compute_repo_path_id};
use headsync_source::{Head, Repo, Tag};

use crate::advertisement::Advertisement;
use crate::error::DecodeError;
use crate::packet::PacketReader;

const BRANCH_PREFIX: &str = "refs/heads/";
pub(crate) const TAG_PREFIX: &str = "refs/tags/";

/// Stands in for the default branch of a repo that reports none.
const FALLBACK_DEFAULT_BRANCH: &str = "main";

pub(crate) fn format_branch_ref(branch: &str) -> String {
    format!("{BRANCH_PREFIX}{branch}")
}

/// Requests `HEAD` and the refs with the full `names`.
pub(crate) fn build_arguments(names: &[String], advertisement: Advertisement) -> Vec<String> {
    let options =
        ["symrefs", "peel", "ref-prefix HEAD"].into_iter().chain(advertisement.has_unborn.then_some("unborn"));
    options.map(str::to_owned).chain(names.iter().map(|name| format!("ref-prefix {name}"))).collect()
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct RefListing {
    /// `None` if `HEAD` is detached, or is unborn on a server without `unborn`.
    pub default_branch: Option<String>,
    /// The commit of each requested ref that exists, and of the default branch, by full name.
    pub commits: BTreeMap<String, Sha>,
}

impl RefListing {
    /// Keeps only exact matches of `names`: a prefix also matches longer names, and a server may ignore prefixes.
    /// [`TAG_PREFIX`] in `names` selects every tag.
    pub fn parse(body: &[u8], names: &[String]) -> Result<Self, DecodeError> {
        let mut reader = PacketReader::new(body)?;
        let mut listing = Self::default();
        while let Some(line) = reader.read_line()? {
            listing.add_line(&String::from_utf8_lossy(line), names)?;
        }
        reader.check_end()?;
        Ok(listing)
    }

    /// `branch` must have been requested, or be the default branch.
    pub fn get_head(&self, branch: &str) -> Head {
        self.commits.get(&format_branch_ref(branch)).cloned().map_or(Head::NoBranch, Head::At)
    }

    /// The protocol does not give an object's type, so this includes any tag of a tree or a blob.
    pub fn list_tags(&self) -> Vec<Tag> {
        let convert_ref = |(name, commit): (&String, &Sha)| {
            Some(Tag { name: name.strip_prefix(TAG_PREFIX)?.to_owned(), commit: commit.clone() })
        };
        self.commits.iter().filter_map(convert_ref).collect()
    }

    pub fn to_repo(&self, path: &str) -> Repo {
        let default_branch = self.default_branch.as_deref().unwrap_or(FALLBACK_DEFAULT_BRANCH).to_owned();
        Repo { id: compute_repo_path_id(path), name: path.to_owned(), default_branch, archived: false }
    }

    fn add_line(&mut self, line: &str, names: &[String]) -> Result<(), DecodeError> {
        let mut fields = line.split(' ');
        let (Some(id), Some(name)) = (fields.next(), fields.next()) else {
            return Err(DecodeError::from_cause("a ref line has no name"));
        };
        let find_attribute = |prefix| fields.clone().find_map(|field| field.strip_prefix(prefix));
        let sha = match find_attribute("peeled:").unwrap_or(id) {
            "unborn" => None,
            id => Some(Sha::try_from(id.to_owned()).map_err(DecodeError::from_cause)?),
        };

        let retained_name = if name == "HEAD" {
            let target = find_attribute("symref-target:");
            self.default_branch = target.and_then(|target| target.strip_prefix(BRANCH_PREFIX)).map(str::to_owned);
            target
        } else {
            let is_match =
                |requested: &String| requested == name || requested == TAG_PREFIX && name.starts_with(TAG_PREFIX);
            names.iter().any(is_match).then_some(name)
        };
        if let (Some(name), Some(sha)) = (retained_name, sha) {
            self.commits.insert(name.to_owned(), sha);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::packet::format_packets;

    fn build_response() -> Vec<u8> {
        format_packets(&[
            &format!("{:040} HEAD symref-target:refs/heads/trunk", 1),
            &format!("{:040} refs/heads/main2", 2),
            &format!("{:040} refs/tags/v1 peeled:{:040}", 3, 4),
            "0000",
        ])
    }

    #[test]
    fn only_exact_names_and_the_default_branch_are_retained() {
        let listing = RefListing::parse(&build_response(), &["refs/heads/main".into(), "refs/tags/v1".into()]).unwrap();
        let commits: Vec<_> = listing.commits.iter().map(|(name, sha)| (&**name, &sha.as_str()[39..])).collect();
        assert_eq!(commits, [("refs/heads/trunk", "1"), ("refs/tags/v1", "4")]);
        assert_eq!(listing.default_branch.as_deref(), Some("trunk"));
    }

    #[test]
    fn every_truncation_is_an_error() {
        let body = build_response();
        for length in 0..body.len() {
            assert!(RefListing::parse(&body[..length], &[]).is_err(), "{length} bytes were accepted");
        }
    }

    #[test]
    fn other_content_is_an_error() {
        let advertisement = format_packets(&["version 2", "0000"]);
        for body in [b"<html></html>".as_slice(), b"00000000", b"000dERR denied", &advertisement] {
            assert!(RefListing::parse(body, &[]).is_err(), "{body:?} was accepted");
        }
    }
}
