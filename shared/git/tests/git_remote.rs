//! The client against the real `git http-backend`.
#![cfg(test)]

use std::collections::BTreeMap;
use std::io::Read;

use async_trait::async_trait;
use flate2::read::GzDecoder;
use headsync_config::{Config, Secret};
use headsync_fakes::{GitFault, GitServer, format_file_change};
use headsync_git::Client;
use headsync_model::{Sha, compute_repo_path_id};
use headsync_secrets::{ReadError, SecretSource, Secrets};
use headsync_source::{Archive, Auth, Head, HeadQuery, HeadQueryResult, Source as _, SourceError, Tree};
use secrecy::ExposeSecret;

const REPO: &str = "acme/docs";

struct FakeTokenSource;

#[async_trait]
impl SecretSource for FakeTokenSource {
    async fn read_secret(&self, _: &Secret) -> Result<String, ReadError> {
        Ok(GitServer::TOKEN.into())
    }
}

struct Fixture {
    server: GitServer,
    client: Client,
    auth: Auth,
}

impl Fixture {
    async fn start() -> Self {
        let server = GitServer::start().await.unwrap();
        server.create_repo(REPO).unwrap();
        Self { auth: build_auth(&server, ""), server, client: Client::new(Secrets::new(FakeTokenSource)) }
    }

    fn push(&self, changes: &str) -> Sha {
        parse_sha(&self.server.push(REPO, "main", changes).unwrap())
    }

    fn push_file(&self) -> Sha {
        self.push(&format_file_change("docs/index.md", "text"))
    }

    fn run_git(&self, arguments: &[&str], input: &str) -> String {
        self.server.run_git(REPO, arguments, input).unwrap()
    }

    /// `entries` is the input of `git mktree`.
    fn commit_tree(&self, entries: &str) -> Sha {
        let tree = self.run_git(&["mktree"], entries);
        parse_sha(&self.run_git(&["-c", "user.name=a", "-c", "user.email=a@example.com", "commit-tree", &tree], ""))
    }

    async fn get_head(&self, branch: &str) -> Result<Option<Head>, SourceError> {
        self.client.get_head(self.auth.clone(), REPO, branch, None).await.result
    }

    async fn get_tree(&self, id: &Sha, is_recursive: bool) -> Result<Option<Tree>, SourceError> {
        self.client.get_tree(self.auth.clone(), REPO, id, is_recursive).await.result
    }

    async fn get_archive(&self, sha: &Sha, max_bytes: usize) -> Result<Option<Archive>, SourceError> {
        self.client.get_archive(self.auth.clone(), REPO, sha, max_bytes).await.result
    }

    async fn query_heads(&self, queries: &[(&str, Option<&str>)]) -> Result<Vec<HeadQueryResult>, SourceError> {
        let queries =
            Vec::from_iter(queries.iter().map(|&(repo, branch)| HeadQuery { repo, branch, ..HeadQuery::default() }));
        self.client.query_heads(self.auth.clone(), &queries).await.result
    }

    async fn assert_tree_equals_ls_tree(&self, id: &Sha, is_recursive: bool) {
        let listing = self.run_git(&["ls-tree", if is_recursive { "-rtz" } else { "-z" }, id.as_str()], "");
        let parse_line = |line: &str| {
            let (metadata, path) = line.split_once('\t').unwrap();
            let fields: Vec<_> = metadata.split(' ').collect();
            (path.to_owned(), (fields[0].to_owned(), parse_sha(fields[2])))
        };
        let expected: BTreeMap<_, _> = listing.split_terminator('\0').map(parse_line).collect();
        let tree = self.get_tree(id, is_recursive).await.unwrap().unwrap();
        assert_eq!((tree.truncated, tree.entries.len()), (false, expected.len()));
        let entries = tree.entries.into_iter().map(|entry| (entry.path, (entry.mode, entry.sha)));
        assert_eq!(BTreeMap::from_iter(entries), expected);
    }
}

fn build_auth(server: &GitServer, keys: &str) -> Auth {
    let config = Config::parse(&format!("[[source]]\nname = 'remote'\nkind = 'git'\nurl = '{}'\n{keys}", server.url));
    Auth { config: config.unwrap().sources.find_by_name("remote").unwrap().clone(), encrypted_token: None }
}

fn parse_sha(text: &str) -> Sha {
    text.to_owned().try_into().unwrap()
}

/// Text that does not compress well.
fn generate_text(line_count: u64) -> String {
    (0..line_count).map(|number| format!("{:016x}\n", compute_repo_path_id(&number.to_string()))).collect()
}

/// Returns the mode and the content or link target of each entry, by its path below the root directory.
fn unpack_archive(archive: Option<Archive>) -> BTreeMap<String, (u32, String)> {
    let Some(Archive::Bytes(bytes)) = archive else { panic!("expected bytes, got {archive:?}") };
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(GzDecoder::new(&bytes[..])).entries().unwrap() {
        let mut entry = entry.unwrap();
        let mut content = entry.link_name().unwrap().map(|target| target.display().to_string()).unwrap_or_default();
        entry.read_to_string(&mut content).unwrap();
        let path = entry.path().unwrap().display().to_string();
        let (root_directory, path) = path.split_once('/').unwrap_or((&path, ""));
        assert!(root_directory.starts_with("docs-"));
        files.insert(path.to_owned(), (entry.header().mode().unwrap(), content));
    }
    files
}

#[tokio::test]
async fn head_takes_one_request_whose_response_does_not_grow_with_other_branches() {
    let fixture = Fixture::start().await;
    let sha = fixture.push_file();
    let expected = Ok(Some(Head::At(sha.clone())));
    assert_eq!(fixture.get_head("main").await, expected);
    let traffic = fixture.server.take_traffic();
    assert_eq!(traffic.request_count, 1);

    let packed_refs: String = (0..5000).map(|number| format!("{sha} refs/heads/topic-{number}\n")).collect();
    std::fs::write(fixture.run_git(&["rev-parse", "--absolute-git-dir"], "") + "/packed-refs", packed_refs).unwrap();
    assert_eq!(fixture.get_head("main").await, expected);
    assert_eq!(fixture.server.take_traffic(), traffic);

    fixture.server.set_fault(Some(GitFault::IgnorePrefixes));
    assert_eq!(fixture.get_head("main").await, expected);
    assert!(fixture.server.take_traffic().response_bytes > 300_000);
    assert_eq!(fixture.get_head("topic-4999").await, expected);
    assert_eq!(fixture.get_head("topic").await, Ok(Some(Head::NoBranch)));
}

#[tokio::test]
async fn branch_name_must_match_exactly() {
    let fixture = Fixture::start().await;
    let sha = fixture.server.push(REPO, "fix/#1%2F\"ü2", "").unwrap();
    assert_eq!(fixture.get_head("fix/#1%2F\"ü2").await, Ok(Some(Head::At(parse_sha(&sha)))));
    assert_eq!(fixture.get_head("fix/#1%2F\"ü").await, Ok(Some(Head::NoBranch)));
}

#[tokio::test]
async fn empty_repo_has_a_default_branch_and_a_deleted_repo_is_none() {
    let fixture = Fixture::start().await;
    fixture.run_git(&["symbolic-ref", "HEAD", "refs/heads/trunk"], "");
    let repo = fixture.client.get_repo_by_name(fixture.auth.clone(), REPO).await.result.unwrap().unwrap();
    assert_eq!((repo.id, &*repo.name, &*repo.default_branch), (compute_repo_path_id(REPO), REPO, "trunk"));
    assert_eq!(fixture.get_head("trunk").await, Ok(Some(Head::NoBranch)));

    fixture.server.delete_repo(REPO);
    assert_eq!(fixture.get_head("trunk").await, Ok(None));
}

#[tokio::test]
async fn damaged_response_is_unavailable_and_never_a_missing_branch_or_commit() {
    let mut fixture = Fixture::start().await;
    let sha = fixture.push_file();
    for fault in [GitFault::Truncated, GitFault::Empty, GitFault::Html, GitFault::Status(502)] {
        fixture.server.set_fault(Some(fault));
        let results = [
            fixture.get_head("main").await.map(drop),
            fixture.query_heads(&[(REPO, None)]).await.map(drop),
            fixture.get_tree(&sha, true).await.map(drop),
        ];
        assert!(
            results.iter().all(|result| matches!(result, Err(SourceError::Unavailable(_)))),
            "{fault:?}: {results:?}"
        );
    }

    fixture.server.set_fault(None);
    fixture.server.stop().await;
    assert!(matches!(fixture.get_head("main").await, Err(SourceError::Unavailable(_))));
    fixture.server.restart().await.unwrap();
    assert_eq!(fixture.get_head("main").await, Ok(Some(Head::At(sha))));
}

#[tokio::test]
async fn redirected_repo_is_followed() {
    let fixture = Fixture::start().await;
    let sha = fixture.push_file();
    fixture.server.set_fault(Some(GitFault::Redirect));
    fixture.assert_tree_equals_ls_tree(&sha, true).await;
    assert_eq!(fixture.get_head("main").await, Ok(Some(Head::At(sha))));
}

#[tokio::test]
async fn token_is_sent_as_a_basic_password() {
    let mut fixture = Fixture::start().await;
    let sha = fixture.push_file();
    fixture.server.require_authentication();
    assert!(matches!(fixture.get_head("main").await, Err(SourceError::Forbidden(_))));
    assert_eq!(fixture.query_heads(&[(REPO, None)]).await, Ok(vec![HeadQueryResult::Unknown]));

    fixture.auth = build_auth(&fixture.server, "token.env = 'TOKEN'\nusername = 'other'");
    assert!(matches!(fixture.get_head("main").await, Err(SourceError::Unauthorized(_))));

    fixture.auth = build_auth(&fixture.server, &format!("token.env = 'TOKEN'\nusername = '{}'", GitServer::USERNAME));
    fixture.assert_tree_equals_ls_tree(&sha, true).await;
    assert_eq!(fixture.get_head("main").await, Ok(Some(Head::At(sha))));
    let access = fixture.client.get_clone_access(fixture.auth.clone(), REPO).await.result.unwrap();
    assert_eq!(access.url.as_str(), format!("{}/{REPO}", fixture.server.url));
    assert!(access.authorization.unwrap().expose_secret().starts_with("Basic "));
}

#[tokio::test]
async fn sha256_repo_takes_one_request_after_the_first_read() {
    let fixture = Fixture::start().await;
    fixture.server.create_sha256_repo(REPO).unwrap();
    let sha = fixture.push_file();
    assert_eq!(sha.as_str().len(), 64);
    for expected_request_count in [3, 1] {
        assert_eq!(fixture.get_head("main").await, Ok(Some(Head::At(sha.clone()))));
        assert_eq!(fixture.server.take_traffic().request_count, expected_request_count);
    }
    fixture.assert_tree_equals_ls_tree(&sha, true).await;

    fixture.server.create_repo(REPO).unwrap();
    let new_sha = fixture.push_file();
    assert_eq!(fixture.get_head("main").await, Ok(Some(Head::At(new_sha))));
    assert_eq!(fixture.get_tree(&sha, true).await, Ok(None));
}

#[tokio::test]
async fn batch_sends_one_request_for_each_repo_and_isolates_failures() {
    let fixture = Fixture::start().await;
    let head = Head::At(fixture.push_file());
    let results = fixture.query_heads(&[(REPO, None), (REPO, Some("other")), (REPO, Some("main"))]).await.unwrap();
    assert_eq!(fixture.server.take_traffic().request_count, 1);
    let repo = fixture.client.get_repo_by_name(fixture.auth.clone(), REPO).await.result.unwrap().unwrap();
    let expected = [head.clone(), Head::NoBranch, head].map(|head| HeadQueryResult::Found {
        repo: repo.clone(),
        head,
        pulls: None,
        tags: None,
        checks: BTreeMap::new(),
    });
    assert_eq!(results, expected);

    fixture.server.create_repo("forbidden").unwrap();
    fixture.server.run_git("forbidden", &["config", "http.uploadpack", "false"], "").unwrap();
    let results = fixture.query_heads(&[("missing", None), ("forbidden", None), (REPO, None)]).await.unwrap();
    assert_eq!(results, [HeadQueryResult::NotFound, HeadQueryResult::Unknown, expected[0].clone()]);
}

#[tokio::test]
async fn rate_limit_stops_a_batch() {
    let fixture = Fixture::start().await;
    fixture.server.set_fault(Some(GitFault::Status(429)));
    let repos: Vec<_> = (0..100).map(|number| format!("repo-{number}")).collect();
    let result = fixture.query_heads(&Vec::from_iter(repos.iter().map(|repo| (&**repo, None)))).await;
    assert!(matches!(result, Err(SourceError::Throttled { .. })), "{result:?}");
    assert!(fixture.server.take_traffic().request_count <= 32);
}

#[tokio::test]
async fn tree_has_submodules_links_and_odd_names_as_git_lists_them() {
    let fixture = Fixture::start().await;
    let names = ["a b/ü 日本.md", r#""line\nbreak\t\"quoted\"""#, "-dash/..dots", r"back\slash", "a b.md"];
    let changes = names.map(|name| format_file_change(name, "text")).concat()
        + &format!("M 160000 {:040} vendor/theme\n", 1)
        + "M 120000 inline link\ndata 3\na b\nM 100755 inline run.sh\ndata 0\n";
    let sha = fixture.push(&changes);
    let subtree = parse_sha(&fixture.run_git(&["rev-parse", "main:vendor"], ""));
    for (id, is_recursive) in [(&sha, true), (&sha, false), (&subtree, true)] {
        fixture.assert_tree_equals_ls_tree(id, is_recursive).await;
    }
    fixture.assert_tree_equals_ls_tree(&fixture.push("deleteall\n"), true).await;
}

#[tokio::test]
async fn names_that_are_not_utf8_stay_distinct() {
    let fixture = Fixture::start().await;
    let sha = fixture.push(&[r#""caf\351""#, r#""caf\350""#].map(|name| format_file_change(name, "")).concat());
    let tree = fixture.get_tree(&sha, true).await.unwrap().unwrap();
    assert_eq!(Vec::from_iter(tree.entries.iter().map(|entry| &*entry.path)), [r"caf\350", r"caf\351"]);
}

#[tokio::test]
async fn blobs_are_fetched_only_from_a_server_without_filter_and_history_never() {
    let fixture = Fixture::start().await;
    fixture.push(&format_file_change("old/large", &generate_text(20_000)));
    let sha = fixture.push(&format!("D old\n{}", format_file_change("new/small", &generate_text(2000))));
    fixture.assert_tree_equals_ls_tree(&sha, true).await;
    let filtered_bytes = fixture.server.take_traffic().response_bytes;

    fixture.server.set_filter_allowed(false);
    fixture.assert_tree_equals_ls_tree(&sha, true).await;
    let unfiltered_bytes = fixture.server.take_traffic().response_bytes;
    assert!(filtered_bytes < 1000 && (3000..20_000).contains(&unfiltered_bytes), "{filtered_bytes} {unfiltered_bytes}");
}

#[tokio::test]
async fn oversized_pack_from_a_server_without_filter_names_the_setting() {
    let fixture = Fixture::start().await;
    // Without compression the pack is as large as the file.
    fixture.run_git(&["config", "core.compression", "0"], "");
    let blob = fixture.run_git(&["hash-object", "-w", "--stdin"], &"a".repeat(33 << 20));
    let sha = fixture.commit_tree(&format!("100644 blob {blob}\tlarge\n"));
    fixture.assert_tree_equals_ls_tree(&sha, true).await;

    fixture.server.set_filter_allowed(false);
    let error = fixture.get_tree(&sha, true).await.unwrap_err().to_string();
    assert!(error.contains("over 32 MiB: enable `uploadpack.allowFilter`"), "{error}");
}

#[tokio::test]
async fn delta_objects_are_resolved() {
    let fixture = Fixture::start().await;
    let text = generate_text(500);
    let mut changes = String::new();
    for directory in 0..8 {
        changes.extend((0..30).map(|file| format_file_change(&format!("{directory}/{file}"), &file.to_string())));
        changes += &format_file_change(&format!("{directory}/page"), &format!("{text}{directory}"));
    }
    let sha = fixture.push(&changes);
    fixture.run_git(&["repack", "-adfq"], "");
    let objects = fixture.run_git(&["cat-file", "--batch-all-objects", "--batch-check=%(objecttype) %(deltabase)"], "");
    for kind in ["tree", "blob"] {
        assert!(
            objects.lines().any(|line| line.starts_with(kind) && !line.ends_with("00000000")),
            "no {kind} is a delta"
        );
    }

    fixture.assert_tree_equals_ls_tree(&sha, true).await;
    let files = unpack_archive(fixture.get_archive(&sha, 1 << 20).await.unwrap());
    for directory in 0..8 {
        assert_eq!(files[&format!("{directory}/page")].1, format!("{text}{directory}"));
    }
}

#[tokio::test]
async fn commit_is_readable_after_a_force_push_until_it_is_pruned() {
    let fixture = Fixture::start().await;
    let blob = fixture.run_git(&["hash-object", "-w", "--stdin"], "text");
    let sha = fixture.commit_tree(&format!("100644 blob {blob}\tindex.md\n"));
    fixture.server.set_branch(REPO, "main", sha.as_str()).unwrap();
    fixture.server.set_branch(REPO, "main", fixture.commit_tree("").as_str()).unwrap();
    fixture.assert_tree_equals_ls_tree(&sha, true).await;

    fixture.run_git(&["prune", "--expire=now"], "");
    assert_eq!(fixture.get_tree(&sha, true).await, Ok(None));
    assert_eq!(fixture.get_archive(&sha, 1 << 20).await, Ok(None));
}

#[tokio::test]
async fn listing_over_a_limit_is_truncated() {
    let fixture = Fixture::start().await;
    let deep_commit = fixture.push(&format_file_change(&format!("{}file", "a/".repeat(130)), ""));
    // Four trees expand to 125,000 files.
    let mut entry = format!("100644 blob {}", fixture.run_git(&["hash-object", "-w", "--stdin"], ""));
    for _ in 0..3 {
        let entries: String = (0..50).map(|number| format!("{entry}\t{number}\n")).collect();
        entry = format!("040000 tree {}", fixture.run_git(&["mktree"], &entries));
    }
    for sha in [deep_commit, fixture.commit_tree(&format!("{entry}\troot\n"))] {
        assert!(fixture.get_tree(&sha, true).await.unwrap().unwrap().truncated);
        fixture.assert_tree_equals_ls_tree(&sha, false).await;
        assert!(matches!(fixture.get_archive(&sha, 1 << 20).await, Err(SourceError::Rejected(_))));
    }
}

#[tokio::test]
async fn branch_tag_or_full_id_resolves_to_a_commit() {
    let fixture = Fixture::start().await;
    let sha = fixture.push_file();
    fixture.run_git(&["-c", "user.name=a", "-c", "user.email=a@example.com", "tag", "-m", "Release", "v1", "main"], "");
    let resolve = async |repo, name: &str| fixture.client.resolve_commit(fixture.auth.clone(), repo, name).await.result;
    for name in ["main", "v1", sha.as_str()] {
        assert_eq!(resolve(REPO, name).await, Ok(Some(sha.clone())), "{name}");
        assert_eq!(resolve("missing", name).await, Ok(None), "{name}");
    }
    let tree = fixture.run_git(&["rev-parse", "main^{tree}"], "");
    for name in ["mai", sha.as_short_str(), &tree, &"1".repeat(40)] {
        assert!(matches!(resolve(REPO, name).await, Err(SourceError::Rejected(_))), "{name}");
    }
}

#[tokio::test]
async fn archive_has_the_files_of_one_commit_within_its_limit() {
    let fixture = Fixture::start().await;
    let long_name = "ü".repeat(100);
    let sha = fixture.push(&format!(
        "{}M 160000 {:040} theme\nM 120000 inline link\ndata 6\nrun.sh\nM 100755 inline run.sh\ndata 4\ntrue\n",
        format_file_change(&format!("a b/{long_name}"), "text"),
        1
    ));
    fixture.push_file();
    let expected = [
        ("", 0o755, ""),
        ("a b", 0o755, ""),
        (&format!("a b/{long_name}"), 0o644, "text"),
        ("link", 0o777, "run.sh"),
        ("run.sh", 0o755, "true"),
        ("theme", 0o755, ""),
    ]
    .map(|(path, mode, content)| (path.to_owned(), (mode, content.to_owned())));
    assert_eq!(unpack_archive(fixture.get_archive(&sha, 1 << 20).await.unwrap()), BTreeMap::from(expected));
    assert!(matches!(fixture.get_archive(&sha, 100).await, Err(SourceError::Rejected(_))));
}

#[tokio::test]
async fn archive_with_an_unsafe_path_is_rejected() {
    let fixture = Fixture::start().await;
    let blob = fixture.run_git(&["hash-object", "-w", "--stdin"], "text");
    for names in [["a", ".."], ["a", ".GIT"], ["a", "a"]] {
        let sha = fixture.commit_tree(&names.map(|name| format!("100644 blob {blob}\t{name}\n")).concat());
        let result = fixture.get_archive(&sha, 1 << 20).await;
        assert!(matches!(&result, Err(SourceError::Rejected(cause)) if cause.contains("unsafe")), "{result:?}");
    }
}
