//! Writes the tree of a commit as a gzipped tar archive.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use gix_hash::ObjectId;
use gix_object::tree::EntryKind;
use gix_object::{CommitRefIter, Kind};
use headsync_model::truncate_text;
use tar::{Builder, EntryType, Header};

use crate::error::{DecodeError, check_limit};
use crate::pack::Pack;
use crate::tree::{PathEntry, decode_path, list_entries};

/// As in a forge's archive, the files are in one `root_directory`, and a submodule is an empty directory.
pub(crate) fn write_archive(
    pack: &mut Pack,
    commit_id: ObjectId,
    root_directory: &str,
    max_bytes: usize,
) -> Result<Vec<u8>, DecodeError> {
    let commit = pack.read_object(&commit_id, Kind::Commit)?;
    let committer = CommitRefIter::from_bytes(&commit, pack.get_hash_kind()).committer();
    let modified_at = committer.map_or(0, |committer| committer.seconds().try_into().unwrap_or(0));
    let entries = list_entries(pack, commit_id, true)?;
    check_paths(&entries)?;

    let mut builder = Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    let root = Path::new(root_directory);
    append_entry(&mut builder, root, EntryKind::Tree, &[], modified_at).map_err(DecodeError::from_cause)?;
    for PathEntry { path, kind, id } in entries {
        let is_directory = matches!(kind, EntryKind::Tree | EntryKind::Commit);
        let content = if is_directory { Vec::new() } else { pack.read_object(&id, Kind::Blob)? };
        append_entry(&mut builder, &root.join(OsStr::from_bytes(&path)), kind, &content, modified_at)
            .map_err(DecodeError::from_cause)?;
        check_limit(builder.get_ref().get_ref().len(), max_bytes, "bytes of archive")?;
    }
    let archive = builder.into_inner().and_then(GzEncoder::finish).map_err(DecodeError::from_cause)?;
    check_limit(archive.len(), max_bytes, "bytes of archive")?;
    Ok(archive)
}

/// Rejects the paths that git refuses to check out. A duplicate could be extracted through a symbolic link.
fn check_paths(entries: &[PathEntry]) -> Result<(), DecodeError> {
    let mut paths = HashSet::new();
    for PathEntry { path, .. } in entries {
        let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        if matches!(name, b"" | b"." | b"..") || name.eq_ignore_ascii_case(b".git") || !paths.insert(path) {
            return Err(DecodeError::UnsafePath(truncate_text(&decode_path(path))));
        }
    }
    Ok(())
}

fn append_entry(
    builder: &mut Builder<impl io::Write>,
    path: &Path,
    kind: EntryKind,
    content: &[u8],
    modified_at: u64,
) -> io::Result<()> {
    let (entry_type, mode) = match kind {
        EntryKind::Tree | EntryKind::Commit => (EntryType::Directory, 0o755),
        EntryKind::Blob => (EntryType::Regular, 0o644),
        EntryKind::BlobExecutable => (EntryType::Regular, 0o755),
        EntryKind::Link => (EntryType::Symlink, 0o777),
    };
    let mut header = Header::new_gnu();
    header.set_entry_type(entry_type);
    header.set_mode(mode);
    header.set_mtime(modified_at);
    header.set_uid(0);
    header.set_gid(0);
    if kind == EntryKind::Link {
        header.set_size(0);
        builder.append_link(&mut header, path, OsStr::from_bytes(content))
    } else {
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, path, content)
    }
}
