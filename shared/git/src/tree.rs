//! Lists the trees of a pack.

use gix_hash::ObjectId;
use gix_object::tree::EntryKind;
use gix_object::{CommitRefIter, Kind, TreeRefIter};
use headsync_source::{Tree, TreeEntry};

use crate::error::{DecodeError, check_limit};
use crate::history::convert_id;
use crate::pack::Pack;

// A tree may occur many times in a commit, so the size of the pack does not bound its listing.
const MAX_ENTRY_COUNT: usize = 100_000;
const MAX_PATH_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 128;

pub(crate) struct PathEntry {
    pub path: Vec<u8>,
    pub kind: EntryKind,
    pub id: ObjectId,
}

/// `id` is that of a tree or a commit. A directory precedes its contents.
pub(crate) fn list_entries(pack: &mut Pack, id: ObjectId, is_recursive: bool) -> Result<Vec<PathEntry>, DecodeError> {
    let hash_kind = pack.get_hash_kind();
    let mut root = id;
    if pack.get_kind(&id) == Some(Kind::Commit) {
        let commit = pack.read_object(&id, Kind::Commit)?;
        root = CommitRefIter::from_bytes(&commit, hash_kind).tree_id().map_err(DecodeError::from_cause)?;
    }

    let mut entries = Vec::new();
    let mut path_bytes = 0;
    let mut pending_trees = vec![(Vec::new(), root, 1)];
    while let Some((prefix, tree_id, depth)) = pending_trees.pop() {
        check_limit(depth, MAX_DEPTH, "directory levels")?;
        // Git has the empty tree built in, so a pack need not contain it.
        let tree = if tree_id.is_empty_tree() { Vec::new() } else { pack.read_object(&tree_id, Kind::Tree)? };
        for entry in TreeRefIter::from_bytes(&tree, hash_kind) {
            let entry = entry.map_err(DecodeError::from_cause)?;
            let name: &[u8] = entry.filename;
            if name.contains(&b'/') {
                return Err(DecodeError::from_cause(format_args!("a name in tree {tree_id} contains a slash")));
            }
            let path = [&prefix, name].concat();
            path_bytes += path.len();
            check_limit(path_bytes, MAX_PATH_BYTES, "bytes of paths")?;
            if is_recursive && entry.mode.is_tree() {
                pending_trees.push(([&path[..], b"/"].concat(), entry.oid.to_owned(), depth + 1));
            }
            entries.push(PathEntry { path, kind: entry.mode.kind(), id: entry.oid.to_owned() });
            check_limit(entries.len(), MAX_ENTRY_COUNT, "files")?;
        }
    }
    Ok(entries)
}

/// A listing that exceeds a limit is `truncated`, after which the caller reads one directory at a time.
pub(crate) fn read_tree(pack: &mut Pack, id: ObjectId, is_recursive: bool) -> Result<Tree, DecodeError> {
    let entries = match list_entries(pack, id, is_recursive) {
        Err(DecodeError::LimitExceeded { .. }) => return Ok(Tree { entries: Vec::new(), truncated: true }),
        entries => entries?,
    };
    let convert_entry = |entry: PathEntry| {
        let sha = convert_id(entry.id)?;
        Ok(TreeEntry { path: decode_path(&entry.path), mode: format!("{:06o}", entry.kind as u16), sha })
    };
    Ok(Tree { entries: entries.into_iter().map(convert_entry).collect::<Result<_, DecodeError>>()?, truncated: false })
}

/// Escapes bytes that are not UTF-8 in octal, as git prints them. A replacement character would merge distinct paths.
pub(crate) fn decode_path(path: &[u8]) -> String {
    let mut text = String::with_capacity(path.len());
    for chunk in path.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("\\{byte:03o}")));
    }
    text
}
