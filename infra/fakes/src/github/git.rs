//! One real git repository that stores the commits of every fake repo.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Returns the `git fast-import` command that writes `content` to `path`.
pub fn format_file_change(path: &str, content: &str) -> String {
    format!("M 100644 inline {path}\ndata {}\n{content}\n", content.len())
}

pub struct Git {
    directory: TempDir,
    commit_count: u64,
}

pub(crate) struct ListedCommit {
    pub sha: String,
    pub parents: Vec<String>,
    pub author: String,
    pub message: String,
}

impl Git {
    pub fn init() -> Result<Self> {
        let git = Self { directory: TempDir::new()?, commit_count: 0 };
        git.run(&["init", "--bare", "--quiet", "--template="], "")?;
        Ok(git)
    }

    /// The commit at which every repo starts.
    pub(crate) fn create_first_commit(&mut self) -> Result<String> {
        self.commit(None, "Start the site", &format_file_change("index.md", "Hello"))
    }

    /// `changes` are `git fast-import`'s commands for files, such as those of [`format_file_change`].
    pub fn commit(&mut self, parent: Option<&str>, message: &str, changes: &str) -> Result<String> {
        self.commit_count += 1;
        let number = self.commit_count;
        let length = message.len();
        let from_command = parent.map(|parent| format!("from {parent}\n")).unwrap_or_default();
        let stream = format!(
            "commit refs/commits/{number}\nmark :1\ncommitter headsync <demo@example.com> {number} +0000\n\
             data {length}\n{message}\n{from_command}{changes}get-mark :1\n"
        );
        self.run(&["fast-import", "--quiet"], &stream)
    }

    /// Creates an annotated tag's object for `target`, which is any object, and returns its id. It sets no ref.
    pub fn create_tag_object(&self, name: &str, target: &str) -> Result<String> {
        let kind = self.run(&["cat-file", "-t", target], "")?;
        let tag = format!(
            "object {target}\ntype {kind}\ntag {name}\ntagger headsync <demo@example.com> 1 +0000\n\nRelease\n"
        );
        self.run(&["mktag"], &tag)
    }

    /// The id, the parents and the message of `head` and its ancestors. `None` if there is no such commit.
    pub(crate) fn list_commits(&self, head: &str, limit: usize) -> Option<Vec<ListedCommit>> {
        let arguments =
            ["log", "-z", "--format=%H%n%P%n%an%n%B", &format!("--max-count={limit}"), "--end-of-options", head];
        let parse_entry = |entry: &str| {
            let [sha, parents, author, message] = Vec::from_iter(entry.splitn(4, '\n')).try_into().ok()?;
            let parents = parents.split_whitespace().map(String::from).collect();
            Some(ListedCommit { sha: sha.into(), parents, author: author.into(), message: message.into() })
        };
        self.run(&arguments, "").ok()?.split_terminator('\0').map(parse_entry).collect()
    }

    /// Returns the commit that the full or abbreviated `id` names.
    pub fn resolve_commit(&self, id: &str) -> Option<String> {
        self.run(&["rev-parse", "--verify", "--end-of-options", &format!("{id}^{{commit}}")], "").ok()
    }

    /// Compares as GitHub does: from the merge base, with renames, and silently truncated to 300 files.
    pub(crate) fn compare_commits(&self, base: &str, head: &str) -> Option<Value> {
        let ancestor = self.run(&["merge-base", "--end-of-options", base, head], "").ok()?;
        let status = match (ancestor == base, ancestor == head) {
            (true, true) => "identical",
            (true, false) => "ahead",
            (false, true) => "behind",
            (false, false) => "diverged",
        };
        let listing = self.run(&["diff-tree", "-r", "-z", "-M", "--raw", &ancestor, head], "").ok()?;
        let mut fields = listing.split_terminator('\0');
        let parse_next_file = || {
            let [old_mode, new_mode, old_id, new_id, status_code] =
                Vec::from_iter(fields.next()?.strip_prefix(':')?.split(' ')).try_into().ok()?;
            let status = match status_code.get(..1)? {
                "A" => "added",
                "D" => "removed",
                "R" => "renamed",
                _ => "modified",
            };
            // The patch has content lines only for a submodule.
            let mut patch = "@@ -1 +1 @@".to_owned();
            for (marker, mode, id) in [('-', old_mode, old_id), ('+', new_mode, new_id)] {
                if mode == "160000" {
                    patch += &format!("\n{marker}Subproject commit {id}");
                }
            }
            Some(match status {
                "renamed" => {
                    json!({ "status": status, "previous_filename": fields.next()?, "filename": fields.next()? })
                }
                _ => json!({ "status": status, "filename": fields.next()?, "patch": patch }),
            })
        };
        let files: Vec<_> = std::iter::from_fn(parse_next_file).take(300).collect();
        Some(json!({ "status": status, "merge_base_commit": { "sha": ancestor }, "files": files }))
    }

    pub(crate) fn find_root_tree(&self, commit: &str) -> Option<String> {
        self.run(&["rev-parse", "--verify", "--end-of-options", &format!("{commit}^{{tree}}")], "").ok()
    }

    /// As on GitHub, the empty tree is not found.
    pub(crate) fn list_tree(&self, id: &str, is_recursive: bool, max_entries: usize) -> Option<Value> {
        let listing =
            self.run(&["ls-tree", if is_recursive { "-rtz" } else { "-z" }, "--end-of-options", id], "").ok()?;
        let parse_entry = |line: &str| {
            let (metadata, path) = line.split_once('\t')?;
            let [mode, kind, sha] = metadata.split(' ').collect::<Vec<_>>().try_into().ok()?;
            Some(json!({ "path": path, "mode": mode, "type": kind, "sha": sha }))
        };
        let lines: Vec<_> = listing.split_terminator('\0').collect();
        if lines.is_empty() {
            return None;
        }
        let max_entries = if is_recursive { max_entries } else { usize::MAX };
        Some(
            json!({ "sha": id, "truncated": lines.len() > max_entries, "tree": Vec::from_iter(lines.iter().take(max_entries).filter_map(|line| parse_entry(line))) }),
        )
    }

    pub(crate) fn create_command(&self) -> Command {
        let mut git = Command::new("git");
        git.env("GIT_DIR", self.directory.path()).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        git
    }

    pub fn run(&self, arguments: &[&str], input: &str) -> Result<String> {
        let mut git = self
            .create_command()
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("the fake GitHub could not start `git`")?;
        git.stdin.take().context("git has no standard input")?.write_all(input.as_bytes())?;
        let output = git.wait_with_output()?;
        ensure!(output.status.success(), "git {}: {}", arguments[0], String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }
}
