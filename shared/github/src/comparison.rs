//! Converts GitHub's comparison of two commits.

use headsync_source::{Change, Comparison};
use serde::Deserialize;

use crate::api_types::GitObject;

/// GitHub truncates the list of files at this length, and does not report the truncation.
const MAX_FILE_COUNT: usize = 300;

#[derive(Deserialize)]
pub(crate) struct CompareResponse {
    status: String,
    merge_base_commit: GitObject,
    files: Option<Vec<ChangedFile>>,
}

#[derive(Deserialize)]
struct ChangedFile {
    filename: String,
    status: String,
    previous_filename: Option<String>,
    /// Absent for a binary file, a rename without edits, or a large comparison.
    patch: Option<String>,
}

impl ChangedFile {
    /// A comparison has no file modes, so only the trees identify a submodule for certain.
    fn can_be_submodule(&self) -> bool {
        let has_submodule_patch = self.patch.as_ref().map(|patch| patch.contains("Subproject commit "));
        // Adding, removing or moving a submodule changes `.gitmodules`.
        self.filename == ".gitmodules" || has_submodule_patch.unwrap_or(self.status == "modified")
    }

    fn into_changes(self) -> [Option<Change>; 2] {
        match self.status.as_str() {
            "unchanged" => [None, None],
            "removed" => [Some(Change::Removed(self.filename)), None],
            "renamed" => [self.previous_filename.map(Change::Removed), Some(Change::Written(self.filename))],
            _ => [Some(Change::Written(self.filename)), None],
        }
    }
}

impl From<CompareResponse> for Comparison {
    fn from(CompareResponse { status, merge_base_commit, files }: CompareResponse) -> Self {
        // Files are listed from the merge base, which is the base itself only for these two statuses.
        let is_base_merge_base = matches!(&*status, "ahead" | "identical");
        let files = if is_base_merge_base { files.and_then(list_exact_changes) } else { None };
        Self { is_ahead: status == "ahead", merge_base: merge_base_commit.sha, files }
    }
}

/// `None` if `files` may be truncated, or may contain a submodule.
fn list_exact_changes(files: Vec<ChangedFile>) -> Option<Vec<Change>> {
    if files.len() >= MAX_FILE_COUNT || files.iter().any(ChangedFile::can_be_submodule) {
        return None;
    }
    let mut changes: Vec<_> = files.into_iter().flat_map(ChangedFile::into_changes).flatten().collect();
    // A path that one file is renamed from and another is written to keeps `Written`, which sorts first.
    changes.sort_by(|left, right| (left.get_path(), left).cmp(&(right.get_path(), right)));
    changes.dedup_by(|left, right| left.get_path() == right.get_path());
    Some(changes)
}
