//! Reads the commits of a pack.

use gix_hash::ObjectId;
use gix_object::{CommitRef, Kind};
use headsync_model::Sha;
use headsync_source::Commit;

use crate::error::DecodeError;
use crate::pack::Pack;

/// Follows first parents from `head`, until the pack ends or there are `limit` commits. Empty unless `head` is a commit.
pub(crate) fn read_commits(pack: &mut Pack, head: ObjectId, limit: usize) -> Result<Vec<Commit>, DecodeError> {
    let mut commits = Vec::new();
    let mut next_id = Some(head);
    while let Some(id) = next_id
        && commits.len() < limit
        && pack.get_kind(&id) == Some(Kind::Commit)
    {
        let data = pack.read_object(&id, Kind::Commit)?;
        let commit = CommitRef::from_bytes(&data, pack.get_hash_kind()).map_err(DecodeError::from_cause)?;
        next_id = commit.parents().next();
        commits.push(Commit {
            sha: convert_id(id)?,
            parents: commit.parents().map(convert_id).collect::<Result<_, _>>()?,
            message: String::from_utf8_lossy(commit.message).into_owned(),
            author: commit.author().ok().map(|author| String::from_utf8_lossy(author.name).into_owned()),
        });
    }
    Ok(commits)
}

pub(crate) fn convert_id(id: ObjectId) -> Result<Sha, DecodeError> {
    Sha::try_from(id.to_string()).map_err(DecodeError::from_cause)
}
