//! The cache, against the real `git http-backend`.
#![allow(clippy::unwrap_used)]

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use headsync_checkout::{CacheKey, CacheLimits, Checkout, CheckoutCache, CheckoutError, Revision, SubmoduleScope};
use headsync_fakes::{GitFault, GitServer, format_file_change, wait_until};
use headsync_source::CloneAccess;
use tempfile::TempDir;

const REPO: &str = "acme/docs";

struct Fixture {
    server: GitServer,
    directory: TempDir,
    cache: Arc<CheckoutCache>,
    submodules: SubmoduleScope,
}

impl Fixture {
    async fn new(limits: CacheLimits) -> Self {
        let server = GitServer::start().await.unwrap();
        server.require_authentication();
        server.create_repo(REPO).unwrap();
        let directory = TempDir::new().unwrap();
        let cache = CheckoutCache::new(&directory.path().join("cache"), limits);
        Self { server, directory, cache, submodules: SubmoduleScope::SameSource }
    }

    fn push_files(&self, repo: &str, files: &[(&str, &str)], other_changes: &str) -> String {
        let changes: String = files.iter().map(|(path, text)| format_file_change(path, text)).collect();
        self.server.push(repo, "main", &(changes + other_changes)).unwrap()
    }

    async fn try_check_out(&self, name: &str, commit: &str) -> Result<Checkout, CheckoutError> {
        let credential = Some((GitServer::USERNAME, GitServer::TOKEN));
        let access = CloneAccess::new(&self.server.url.parse().unwrap(), "acme/docs.git", credential);
        let revision = Revision { access, commit: commit.to_owned().try_into().unwrap(), submodules: self.submodules };
        self.cache.check_out(CacheKey { name: name.into(), owner: None }, Some(revision)).await
    }

    /// Runs `script` in a checkout of `commit`, and returns its output.
    async fn run_in_checkout(&self, commit: &str, script: &str) -> String {
        let checkout = self.try_check_out("docs", commit).await.unwrap();
        let output = run_script(&checkout.get_path(), script);
        checkout.release().await;
        output
    }

    async fn use_entry(&self, name: &str, commit: &str) -> PathBuf {
        let checkout = self.try_check_out(name, commit).await.unwrap();
        let path = checkout.get_path();
        checkout.release().await;
        path
    }
}

fn run_script(directory: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(directory).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Prints every entry with its type, mode and link target, and the content of every file.
const DESCRIBE_TREE: &str = r"find . -printf '%p %y %m %l\n' | sort; grep -r '' . | sort";

/// Prints every file with its content.
const LIST_FILES: &str = "grep -r '' . --exclude=.gitmodules | sort";

#[tokio::test]
async fn reused_tree_has_no_trace_of_the_previous_command() {
    let fixture = Fixture::new(CacheLimits::default()).await;
    let files =
        [(".gitignore", "ignored"), ("a", "1"), ("b", "2"), ("c/d", "3"), ("e/f", "4"), ("g/h", "5"), ("i", "6")];
    let commit = fixture.push_files(REPO, &files, "M 120000 inline link\ndata 1\na\nM 100755 inline run\ndata 1\nx\n");
    let expected = fixture.run_in_checkout(&commit, DESCRIBE_TREE).await;
    assert!(expected.contains("./link l 777 a") && expected.contains("./run f 7"), "{expected}");
    let outside = fixture.directory.path().join("outside");
    std::fs::create_dir(&outside).unwrap();
    std::fs::write(outside.join("file"), "kept").unwrap();

    let path = fixture.use_entry("docs", &commit).await;
    let inode = path.join("i").metadata().unwrap().ino();
    let script = format!(
        "cp -p a ignored; printf 9 > a; touch -r ignored a; chmod 600 b; rm -r c link; ln -s {outside:?} c
         mkdir -p link .git e/.git read-only/x; chmod 500 read-only; chmod 000 g; mkfifo pipe; touch ../sibling
         mkdir -p {deep}; mkdir -p 2/{deep}; mv 1 2/{deep}",
        deep = "1/".repeat(1200)
    );
    fixture.run_in_checkout(&commit, &script).await;
    assert_eq!(fixture.run_in_checkout(&commit, DESCRIBE_TREE).await, expected);
    assert_eq!(fixture.run_in_checkout(&commit, "ls ..").await, "tree\n");
    assert_eq!(run_script(&outside, LIST_FILES), "./file:kept\n");

    run_script(&path, "printf 8 > a; touch idle");
    assert_eq!(fixture.run_in_checkout(&commit, DESCRIBE_TREE).await, expected);
    assert_eq!(path.join("i").metadata().unwrap().ino(), inode, "an unchanged file is not written again");
}

#[tokio::test]
async fn tree_follows_type_changes_attributes_and_force_pushes() {
    let fixture = Fixture::new(CacheLimits::default()).await;
    let first = fixture.push_files(REPO, &[("a", "1\n"), ("b/c", "2\n"), ("text", "3\n")], "");
    let changes = ["D a\nD b\n", &format_file_change("a/c", "4\n"), &format_file_change("b", "5\n")].concat();
    let second = fixture.push_files(REPO, &[(".gitattributes", "text eol=crlf\n")], &changes);
    let rewritten = fixture.server.commit(REPO, None, &format_file_change("z", "6\n")).unwrap();
    fixture.server.set_branch(REPO, "main", &rewritten).unwrap();
    let first_files = "./a:1\n./b/c:2\n./text:3\n";
    for (commit, expected) in [
        (&first, first_files),
        (&second, "./.gitattributes:text eol=crlf\n./a/c:4\n./b:5\n./text:3\r\n"),
        (&first, first_files),
        (&rewritten, "./z:6\n"),
    ] {
        assert_eq!(fixture.run_in_checkout(commit, &format!("export LC_ALL=C; {LIST_FILES}")).await, expected);
    }

    fixture.server.set_fault(Some(GitFault::Status(503)));
    let missing = "1".repeat(40);
    assert!(matches!(fixture.try_check_out("docs", &missing).await, Err(CheckoutError::Unavailable(_))));
    assert_eq!(fixture.run_in_checkout(&first, LIST_FILES).await, first_files, "the outage did not evict the commit");
    fixture.server.set_fault(None);
    assert!(matches!(fixture.try_check_out("docs", &missing).await, Err(CheckoutError::Failed(_))));
}

#[tokio::test]
async fn changed_or_deleted_cache_files_are_never_used() {
    let fixture = Fixture::new(CacheLimits::default()).await;
    let marker = fixture.directory.path().join("marker");
    let configure_filter = format!(
        r#"printf '[filter "x"]\nsmudge = touch {} && cat\n' >> $store/config
           mkdir $store/info; echo '* filter=x' > $store/info/attributes"#,
        marker.display()
    );
    let truncate_packs = "for pack in $store/objects/pack/*.pack; do chmod u+w $pack; : > $pack; done";
    for (number, damage) in [&configure_filter, truncate_packs, "rm -rf $store", "rm -rf ../../*"].iter().enumerate() {
        let commit = fixture.push_files(REPO, &[("a", &number.to_string())], "");
        let script =
            format!("store=$(dirname $PWD).git; ! grep -r {} $store || exit 1; rm a; {damage}", GitServer::TOKEN);
        fixture.run_in_checkout(&commit, &script).await;
        assert_eq!(fixture.run_in_checkout(&commit, LIST_FILES).await, format!("./a:{number}\n"), "{damage}");
    }
    assert!(!marker.exists());
}

#[tokio::test]
async fn only_submodules_on_the_same_source_are_fetched() {
    let mut fixture = Fixture::new(CacheLimits::default()).await;
    let other_server = GitServer::start().await.unwrap();
    let format_module = |path: &str, url: &str| format!("[submodule \"{path}\"]\npath = {path}\nurl = {url}\n");
    let format_gitlink = |path: &str, commit: &str| format!("M 160000 {commit} {path}\n");
    fixture.server.create_repo("acme/fonts").unwrap();
    fixture.server.create_repo("acme/theme").unwrap();
    let fonts = fixture.push_files("acme/fonts", &[("font", "1")], "");
    let theme_modules = format_module("fonts", &fixture.server.get_repo_url("acme/fonts"));
    let theme_files = [("style", "2"), (".gitmodules", &theme_modules)];
    let theme = fixture.push_files("acme/theme", &theme_files, &format_gitlink("fonts", &fonts));
    let modules =
        format_module("lib/theme", "../theme.git") + &format_module("other", &other_server.get_repo_url("a/b"));
    let gitlinks = format_gitlink("lib/theme", &theme) + &format_gitlink("other", &fonts);
    let commit = fixture.push_files(REPO, &[(".gitmodules", &modules)], &gitlinks);
    let script = format!("{LIST_FILES}; rmdir other");
    assert_eq!(fixture.run_in_checkout(&commit, &script).await, "./lib/theme/fonts/font:1\n./lib/theme/style:2\n");
    assert_eq!(other_server.take_traffic().request_count, 0);

    let fork_modules = format_file_change(".gitmodules", &(modules + &format_module("added", "../fonts.git")));
    let fork = fixture.server.commit(REPO, Some(&commit), &(fork_modules + &format_gitlink("added", &fonts))).unwrap();
    fixture.submodules = SubmoduleScope::DefaultBranch;
    assert_eq!(fixture.run_in_checkout(&fork, &script).await, "./lib/theme/style:2\n");
}

#[tokio::test]
async fn concurrent_commands_get_separate_trees() {
    let fixture = Fixture::new(CacheLimits::default()).await;
    let commits = ["1", "2"].map(|text| fixture.push_files(REPO, &[("a", text)], ""));
    fixture.use_entry("docs", &commits[0]).await;
    let (first, second) =
        tokio::join!(fixture.try_check_out("docs", &commits[0]), fixture.try_check_out("docs", &commits[1]));
    let checkouts = [first.unwrap(), second.unwrap()];
    assert_eq!(checkouts.each_ref().map(|checkout| run_script(&checkout.get_path(), "cat a")), ["1", "2"]);
}

#[tokio::test]
async fn least_recently_used_entry_is_deleted() {
    for limits in
        [CacheLimits { max_entry_count: 2, max_bytes: 1 << 30 }, CacheLimits { max_entry_count: 9, max_bytes: 350_000 }]
    {
        let fixture = Fixture::new(limits).await;
        let commit = fixture.push_files(REPO, &[("a", &"x".repeat(100_000))], "");
        let [first, second] = [fixture.use_entry("a", &commit).await, fixture.use_entry("b", &commit).await];
        assert_eq!(fixture.use_entry("a", &commit).await, first);
        fixture.use_entry("c", &commit).await;
        let has_two_entries =
            async || (fixture.directory.path().join("cache").read_dir().unwrap().count() == 4).then_some(());
        wait_until("the eviction", Duration::from_secs(30), has_two_entries).await.unwrap();
        assert!(first.exists() && !second.exists());
    }
}

#[tokio::test]
async fn sha256_repo_is_checked_out() {
    let fixture = Fixture::new(CacheLimits::default()).await;
    fixture.server.delete_repo(REPO);
    fixture.server.create_sha256_repo(REPO).unwrap();
    let commit = fixture.push_files(REPO, &[("a", "1")], "");
    assert_eq!(fixture.run_in_checkout(&commit, LIST_FILES).await, "./a:1\n");
}
