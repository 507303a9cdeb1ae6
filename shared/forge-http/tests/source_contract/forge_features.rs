//! What Gitea and GitLab have beyond the contract: hooks, pull requests, comments, checks, clones and archives.

use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::http::HeaderMap;
use headsync_fakes::{Forge, GitLab, Gitea};
use headsync_forge_http::webhook::{Webhook, WebhookFormat};
use headsync_forge_http::{HookOwner, OptionalEvents, Setup};
use headsync_model::{RefUpdate, WebhookEvent, WebhookRepoInfo};
use headsync_source::{Archive, CheckState, OpenPull, SourceError, StatusReport, StatusState};
use jiff::Timestamp;
use reqwest::Method;
use secrecy::ExposeSecret;
use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::adapter::{Adapter, build_checks, build_head, create_secrets, parse_sha};
use crate::drivers::{Driver, ForgeDriver, REPO};
use crate::faults::serve_router;

const DELIVERY_TIMEOUT: Duration = Duration::from_secs(60);
const SIGNING_TOKEN: &str = "whsec_dGVzdHRlc3R0ZXN0dGVzdHRlc3R0ZXN0dGVzdHRlc3Q=";

#[tokio::test]
#[ignore = "needs Gitea, which infra/test installs"]
async fn real_gitea_has_hooks_pulls_statuses_and_archives() {
    let mut driver = ForgeDriver::<Gitea>::start_host().await;
    let setup = headsync_gitea::Client::new(create_secrets(driver.0.get_token()));
    let mut receiver = Receiver::start(&headsync_gitea::webhook::Format, "hook-secret").await;
    check_features(&mut driver, &setup, &mut receiver).await;

    // Gitea signs a form differently from GitHub.
    let mut receiver = Receiver::start(&headsync_gitea::webhook::Format, "form-secret").await;
    let config = json!({ "url": receiver.url, "content_type": "form", "secret": receiver.secret });
    let hook = json!({ "type": "gitea", "active": true, "events": ["push"], "config": config });
    driver.0.call_api(Method::POST, "orgs/acme/hooks", hook).await.unwrap();
    let hooks = setup.list_hooks(&driver.create_adapter().get_auth(), HookOwner::Organization("acme")).await.unwrap();
    assert!(matches!(&hooks[..], [hook] if hook.has_push_events && !hook.has_pull_events), "{hooks:?}");
    driver.0.create_repo("acme/blog").await.unwrap();
    receiver.wait_for_event(|event| matches!(event, WebhookEvent::Push { repo, .. } if repo.name == "acme/blog")).await;
}

#[tokio::test]
async fn fake_gitlab_has_hooks_pulls_statuses_and_archives() {
    for secret in ["hook-secret", SIGNING_TOKEN] {
        let mut driver = ForgeDriver::<GitLab>::start_host().await;
        let setup = headsync_gitlab::Client::new(create_secrets(driver.0.get_token()));
        check_features(&mut driver, &setup, &mut Receiver::start(&headsync_gitlab::webhook::Format, secret).await)
            .await;
    }
}

async fn check_features<F: Forge>(driver: &mut ForgeDriver<F>, setup: &dyn Setup, receiver: &mut Receiver) {
    let adapter = driver.create_adapter();
    let forge = &mut driver.0;
    check_hook_setup(&adapter, setup, receiver).await;
    check_pull_request(forge, &adapter, receiver).await;

    let sha = forge.get_branch(REPO, "main").await.unwrap().unwrap();
    check_clone_and_archive(&adapter, &sha).await;
    check_tag_events(forge, receiver, &sha).await;
    check_ci_results(forge, &adapter, receiver, &sha).await;
    check_statuses(forge, &adapter, &sha).await;

    // The repo has been renamed.
    forge.add_foreign_comment("acme/manual", 1, "<!-- marker --> Copy").await.unwrap();
    let comment = adapter.check_comment_lifecycle(1).await;
    let expected = ["<!-- marker --> Copy", "<!-- other --> Preview", &comment.body];
    assert_eq!(forge.list_comments("acme/manual", 1).await.unwrap(), expected);

    forge.stop().await.unwrap();
    assert!(matches!(adapter.get_head(REPO, "main").await, Err(SourceError::Unavailable(_))));
    forge.restart().await.unwrap();
    assert_eq!(adapter.get_head(REPO, "main").await, build_head(&sha));
    forge.delete_repo("acme/manual").await.unwrap();
    assert_eq!(adapter.get_head("acme/manual", "main").await, Ok(None));
}

/// The second call must replace the secret, or no later delivery is verified.
async fn check_hook_setup(adapter: &Adapter, setup: &dyn Setup, receiver: &Receiver) {
    let auth = adapter.get_auth();
    setup.verify_token(&auth).await.unwrap();
    let url = receiver.url.parse().unwrap();
    for (secret, has_checks) in [("old-secret", false), (receiver.secret, true)] {
        let events = OptionalEvents { has_checks, has_tags: true };
        setup.save_hook(&auth, HookOwner::Repo(REPO), &url, secret, events).await.unwrap();
        assert_eq!(setup.list_hooks(&auth, HookOwner::Repo(REPO)).await.unwrap()[0].optional_events, events);
    }
    let hooks = setup.list_hooks(&auth, HookOwner::Repo(REPO)).await.unwrap();
    let [hook] = &hooks[..] else { panic!("expected one hook: {hooks:?}") };
    assert!(hook.url == url.as_str() && hook.is_active && hook.has_push_events && hook.has_pull_events, "{hook:?}");
    let result = setup.list_hooks(&auth, HookOwner::Repo("acme/missing")).await;
    assert!(matches!(result, Err(SourceError::Rejected(_))), "{result:?}");
}

async fn check_pull_request(forge: &impl Forge, adapter: &Adapter, receiver: &mut Receiver) {
    let id = adapter.source.get_repo_by_name(adapter.get_auth(), REPO).await.result.unwrap().unwrap().id;
    let repo = WebhookRepoInfo { id, name: REPO.into(), default_branch: Some("main".into()), installation: None };
    let create_update = |after: Option<&str>| RefUpdate::new(None, after.map(parse_sha));
    let base = forge.get_branch(REPO, "main").await.unwrap().unwrap();

    let first = forge.push(REPO, "fix/typo", "First").await.unwrap();
    let is_first_push = |event: &WebhookEvent| {
        let WebhookEvent::Push { repo: pushed_repo, branch, update } = event else { return false };
        let has_details = update.push.as_ref().is_some_and(|push| {
            push.commit.message == "First" && push.commit.author.is_some() && push.pusher.is_some()
        });
        let has_same_commits = RefUpdate { push: None, ..update.clone() } == create_update(Some(&first));
        *pushed_repo == repo && branch == "fix/typo" && has_same_commits && has_details
    };
    receiver.wait_for_event(is_first_push).await;

    let number = forge.open_pull(REPO, "fix/typo").await.unwrap();
    let create_event = |head: Option<&str>| WebhookEvent::PullRequest {
        repo: repo.clone(),
        number,
        update: Some(create_update(head)),
    };
    receiver.wait_for_event(|event| *event == create_event(Some(&first))).await;
    let second = forge.push(REPO, "fix/typo", "Second").await.unwrap();
    receiver.wait_for_event(|event| *event == create_event(Some(&second))).await;

    let get_pull =
        async |id, number| adapter.source.get_pull(adapter.get_auth(), REPO, id, number).await.result.unwrap();
    let list_pulls =
        async |base| adapter.source.list_pulls(adapter.get_auth(), REPO, base, 1).await.result.unwrap().unwrap().items;
    let pull = get_pull(id, number).await.unwrap();
    assert_eq!((pull.is_open, pull.is_fork, &*pull.branch, &*pull.base_branch), (true, false, "fix/typo", "main"));
    assert_eq!((pull.head.as_str(), pull.base.as_str()), (&*second, &*base));
    assert_eq!(list_pulls("main").await, [OpenPull { number, head: pull.head, is_draft: false }]);
    assert_eq!(list_pulls("fix/typo").await, []);
    assert_eq!((get_pull(id + 1, number).await, get_pull(id, number + 1).await), (None, None));

    for is_draft in [true, false] {
        forge.set_draft(REPO, number, is_draft).await.unwrap();
        receiver.wait_for_event(|event| matches!(event, WebhookEvent::PullRequest { update: None, .. })).await;
        assert_eq!(get_pull(id, number).await.unwrap().is_draft, is_draft);
        assert_eq!(list_pulls("main").await[0].is_draft, is_draft);
    }

    forge.close_pull(REPO, number).await.unwrap();
    receiver.wait_for_event(|event| *event == create_event(None)).await;
    forge.move_branch(REPO, "fix/typo", None).await.unwrap();
    let is_deletion = |event: &WebhookEvent| matches!(event, WebhookEvent::Push { branch, update, .. } if branch == "fix/typo" && update.after.is_none());
    receiver.wait_for_event(is_deletion).await;
    let pull = get_pull(id, number).await.unwrap();
    assert_eq!((pull.is_open, pull.is_fork, &*pull.branch), (false, false, "fix/typo"));
    assert_eq!(list_pulls("main").await, []);
}

async fn check_tag_events(forge: &impl Forge, receiver: &mut Receiver, sha: &str) {
    let is_tag_event = |event: &WebhookEvent| matches!(event, WebhookEvent::Tag(repo) if repo.name == REPO);
    forge.move_tag(REPO, "v1", Some(sha)).await.unwrap();
    receiver.wait_for_event(is_tag_event).await;
    forge.set_annotated_tag(REPO, "v1", sha).await.unwrap();
    receiver.wait_for_event(is_tag_event).await;
    forge.move_tag(REPO, "v1", None).await.unwrap();
    receiver.wait_for_event(is_tag_event).await;
}

async fn check_ci_results(forge: &impl Forge, adapter: &Adapter, receiver: &mut Receiver, sha: &str) {
    assert_eq!(adapter.list_checks(sha).await, Ok(Some(Vec::new())));
    for (state, expected) in
        [("failure", CheckState::Failure), ("pending", CheckState::Pending), ("success", CheckState::Success)]
    {
        forge.set_status(REPO, sha, "build", state).await.unwrap();
        receiver
            .wait_for_event(
                |event| matches!(event, WebhookEvent::Checks { sha: changed, .. } if changed.as_str() == sha),
            )
            .await;
        assert_eq!(adapter.list_checks(sha).await, Ok(Some(build_checks(&[("build", expected)]))));
    }
    // More than a page of Gitea's.
    for index in 0..50 {
        forge.set_status(REPO, sha, &format!("test {index}"), "success").await.unwrap();
    }
    assert_eq!(adapter.list_checks(sha).await.unwrap().unwrap().len(), 51);
    assert_eq!(adapter.source.list_checks(adapter.get_auth(), "acme/missing", &parse_sha(sha)).await.result, Ok(None));
}

async fn check_clone_and_archive(adapter: &Adapter, sha: &str) {
    let directory = TempDir::new().unwrap();
    let access = adapter.source.get_clone_access(adapter.get_auth(), REPO).await.result.unwrap();
    let header = format!("http.extraHeader=Authorization: {}", access.authorization.unwrap().expose_secret());
    run_program(&directory, "git", &["-c", &header, "clone", "--quiet", access.url.as_str(), "clone"]).await;
    assert_eq!(std::fs::read_to_string(directory.path().join("clone/index.md")).unwrap(), "Hello");

    let resolved = adapter.source.resolve_commit(adapter.get_auth(), REPO, &sha[..7]).await.result;
    let sha = parse_sha(sha);
    assert_eq!(resolved, Ok(Some(sha.clone())));
    let get_archive =
        async |repo, max_bytes| adapter.source.get_archive(adapter.get_auth(), repo, &sha, max_bytes).await.result;
    let Ok(Some(Archive::Bytes(archive))) = get_archive(REPO, 1 << 20).await else { panic!("the archive is missing") };
    std::fs::write(directory.path().join("archive.tar.gz"), archive).unwrap();
    run_program(&directory, "tar", &["-xzf", "archive.tar.gz", "--strip-components=1"]).await;
    assert_eq!(std::fs::read_to_string(directory.path().join("index.md")).unwrap(), "Hello");
    assert_eq!(get_archive(REPO, 10).await, Err(SourceError::Rejected("the archive is over 10 bytes".into())));
    assert_eq!(get_archive("acme/missing", 1 << 20).await, Ok(None));
}

async fn run_program(directory: &TempDir, program: &str, arguments: &[&str]) {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .current_dir(directory)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_TERMINAL_PROMPT", "0");
    let output = command.output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Renames the repo to `acme/manual`.
async fn check_statuses(forge: &impl Forge, adapter: &Adapter, sha: &str) {
    let set_status = async |state| {
        let build_url = Some("https://ci.example/1".into());
        let status = StatusReport { state, description: "Deploy".into(), build_url, site_url: None };
        adapter
            .source
            .set_commit_status(adapter.get_auth(), REPO, &parse_sha(sha), "headsync/docs", &status)
            .await
            .result
    };
    for state in [StatusState::Pending, StatusState::Pending, StatusState::Superseded, StatusState::Failure] {
        assert_eq!(set_status(state).await, Ok(()), "{state:?}");
    }
    assert!(forge.get_statuses(REPO, sha).await.unwrap()["headsync/docs"].starts_with("fail"));

    forge.rename_repo(REPO, "acme/manual").await.unwrap();
    assert_eq!(set_status(StatusState::Success).await, Ok(()));
    assert_eq!(forge.get_statuses("acme/manual", sha).await.unwrap()["headsync/docs"], "success");
}

/// Verifies and parses each delivery.
struct Receiver {
    url: String,
    format: &'static dyn WebhookFormat,
    secret: &'static str,
    deliveries: mpsc::UnboundedReceiver<(HeaderMap, Bytes)>,
    delivery_ids: Vec<String>,
    _server: JoinSet<std::io::Result<()>>,
}

impl Receiver {
    async fn start(format: &'static dyn WebhookFormat, secret: &'static str) -> Self {
        let (sender, deliveries) = mpsc::unbounded_channel();
        let handle_request = move |headers: HeaderMap, body: Bytes| {
            _ = sender.send((headers, body));
            std::future::ready(())
        };
        let (url, server) = serve_router(Router::new().fallback(handle_request)).await;
        Self { url, format, secret, deliveries, delivery_ids: Vec::new(), _server: server }
    }

    /// Discards the events before the expected one.
    async fn wait_for_event(&mut self, is_expected: impl Fn(&WebhookEvent) -> bool) {
        loop {
            let (headers, body) =
                tokio::time::timeout(DELIVERY_TIMEOUT, self.deliveries.recv()).await.unwrap().unwrap();
            assert_eq!(self.format.verify_request(self.secret, &headers, &body, Timestamp::now()), Ok(()));
            assert!(self.format.verify_request("old-secret", &headers, &body, Timestamp::now()).is_err());
            let id = self.format.get_delivery_id(&headers).unwrap().to_owned();
            assert!(!self.delivery_ids.contains(&id));
            self.delivery_ids.push(id);

            let webhook = self.format.parse_request(&headers, &body).unwrap();
            println!("{webhook:?}");
            if matches!(&webhook, Webhook::Event(event) if is_expected(event)) {
                return;
            }
        }
    }
}
