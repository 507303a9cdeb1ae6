//! The real `git http-backend` behind a loopback HTTP server, with injectable faults.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, Method, Response, StatusCode, Uri};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::github::{Git, format_file_change};

/// Applies to every request until it is cleared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GitFault {
    /// The body lacks its closing flush packet.
    Truncated,
    /// A 200 without a body, which `git http-backend` sends if a proxy removes the `Git-Protocol` header.
    Empty,
    /// A 200 with a sign-in page.
    Html,
    /// `ls-refs` lists every ref, as the protocol allows.
    IgnorePrefixes,
    /// A 301 to the same route with `.git`, as GitLab sends for a repo path without it.
    Redirect,
    Status(u16),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct GitTraffic {
    pub request_count: usize,
    pub response_bytes: usize,
}

#[derive(Default)]
struct ServerState {
    repos: BTreeMap<String, Git>,
    /// The directory of each repo and of each alias.
    directories: BTreeMap<String, String>,
    requires_authentication: bool,
    is_filter_disabled: bool,
    fault: Option<GitFault>,
    traffic: GitTraffic,
}

#[derive(Clone, Default)]
struct SharedState(Arc<Mutex<ServerState>>);

impl SharedState {
    fn lock(&self) -> MutexGuard<'_, ServerState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Serves each repo at its name, with or without `.git`.
pub struct GitServer {
    pub url: String,
    address: SocketAddr,
    shared: SharedState,
    /// Dropping it closes the listener and the open connections.
    shutdown_sender: Option<oneshot::Sender<()>>,
    server: JoinSet<()>,
}

impl GitServer {
    pub const USERNAME: &str = "deploy";
    pub const TOKEN: &str = "git-server-token";

    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let url = format!("http://{address}");
        let shared = SharedState::default();
        let mut server = Self { url, address, shared, shutdown_sender: None, server: JoinSet::new() };
        server.serve_listener(listener);
        Ok(server)
    }

    pub async fn stop(&mut self) {
        self.shutdown_sender = None;
        self.server.join_next().await;
    }

    /// Serves the same repos on the same port.
    pub async fn restart(&mut self) -> Result<()> {
        self.stop().await;
        self.serve_listener(TcpListener::bind(self.address).await?);
        Ok(())
    }

    fn serve_listener(&mut self, listener: TcpListener) {
        let router = Router::new().fallback(handle_request).layer(DefaultBodyLimit::disable());
        let (sender, receiver) = oneshot::channel();
        let server = axum::serve(listener, router.with_state(self.shared.clone()));
        self.shutdown_sender = Some(sender);
        self.server.spawn(async { _ = server.with_graceful_shutdown(async { _ = receiver.await }).await });
    }

    pub fn get_repo_url(&self, repo: &str) -> String {
        format!("{}/{repo}.git", self.url)
    }

    /// The repo is empty, and its default branch is `main`.
    pub fn create_repo(&self, repo: &str) -> Result<()> {
        let git = Git::init()?;
        git.run(&["symbolic-ref", "HEAD", "refs/heads/main"], "")?;
        let directory = git.run(&["rev-parse", "--absolute-git-dir"], "")?;
        let mut state = self.shared.lock();
        state.repos.insert(repo.to_owned(), git);
        state.directories.insert(repo.to_owned(), directory);
        Ok(())
    }

    pub fn create_sha256_repo(&self, repo: &str) -> Result<()> {
        self.create_repo(repo)?;
        self.run_git(repo, &["config", "core.repositoryFormatVersion", "1"], "")?;
        self.run_git(repo, &["config", "extensions.objectFormat", "sha256"], "").map(drop)
    }

    pub fn delete_repo(&self, repo: &str) {
        let mut state = self.shared.lock();
        state.repos.remove(repo);
        state.directories.remove(repo);
    }

    /// Also serves `repo` under the name `alias`, which is much faster than creating another repo.
    pub fn add_alias(&self, repo: &str, alias: &str) -> Result<()> {
        let directories = &mut self.shared.lock().directories;
        let directory = directories.get(repo).with_context(|| format!("the git server has no repo {repo}"))?.clone();
        directories.insert(alias.to_owned(), directory);
        Ok(())
    }

    /// Adds a commit to `branch`, which need not exist. See [`Git::commit`] for `changes`.
    pub fn push(&self, repo: &str, branch: &str, changes: &str) -> Result<String> {
        let parent = self.use_git(repo, |git| Ok(git.resolve_commit(&format!("refs/heads/{branch}"))))?;
        let sha = self.commit(repo, parent.as_deref(), changes)?;
        self.set_branch(repo, branch, &sha)?;
        Ok(sha)
    }

    /// Creates a commit without moving a branch.
    pub fn commit(&self, repo: &str, parent: Option<&str>, changes: &str) -> Result<String> {
        self.use_git(repo, |git| git.commit(parent, "Change files", changes))
    }

    pub fn set_branch(&self, repo: &str, branch: &str, sha: &str) -> Result<()> {
        self.run_git(repo, &["update-ref", &format!("refs/heads/{branch}"), sha], "").map(drop)
    }

    pub fn delete_branch(&self, repo: &str, branch: &str) -> Result<()> {
        self.run_git(repo, &["update-ref", "-d", &format!("refs/heads/{branch}")], "").map(drop)
    }

    /// Like [`Self::push`], with a commit that has `message` and writes it to `index.md`.
    pub fn push_with_message(&self, repo: &str, branch: &str, message: &str) -> Result<String> {
        let sha = self.use_git(repo, |git| {
            let parent = git.resolve_commit(&format!("refs/heads/{branch}"));
            git.commit(parent.as_deref(), message, &format_file_change("index.md", message))
        })?;
        self.set_branch(repo, branch, &sha)?;
        Ok(sha)
    }

    /// Creates or moves a lightweight tag.
    pub fn set_tag(&self, repo: &str, name: &str, object: &str) -> Result<()> {
        self.run_git(repo, &["update-ref", &format!("refs/tags/{name}"), object], "").map(drop)
    }

    pub fn set_annotated_tag(&self, repo: &str, name: &str, sha: &str) -> Result<()> {
        self.set_tag(repo, name, &self.use_git(repo, |git| git.create_tag_object(name, sha))?)
    }

    pub fn delete_tag(&self, repo: &str, name: &str) -> Result<()> {
        self.run_git(repo, &["update-ref", "-d", &format!("refs/tags/{name}")], "").map(drop)
    }

    pub fn run_git(&self, repo: &str, arguments: &[&str], input: &str) -> Result<String> {
        self.use_git(repo, |git| git.run(arguments, input))
    }

    fn use_git<T>(&self, repo: &str, operation: impl FnOnce(&mut Git) -> Result<T>) -> Result<T> {
        let mut state = self.shared.lock();
        operation(state.repos.get_mut(repo).with_context(|| format!("the git server has no repo {repo}"))?)
    }

    /// From now on a request without [`Self::USERNAME`] and [`Self::TOKEN`] gets a 401.
    pub fn require_authentication(&self) {
        self.shared.lock().requires_authentication = true;
    }

    /// Sets `uploadpack.allowFilter`, which is on at the start.
    pub fn set_filter_allowed(&self, is_allowed: bool) {
        self.shared.lock().is_filter_disabled = !is_allowed;
    }

    pub fn set_fault(&self, fault: Option<GitFault>) {
        self.shared.lock().fault = fault;
    }

    /// Returns the traffic since the previous call.
    pub fn take_traffic(&self) -> GitTraffic {
        std::mem::take(&mut self.shared.lock().traffic)
    }
}

async fn handle_request(
    State(shared): State<SharedState>,
    (method, uri, headers): (Method, Uri, HeaderMap),
    body: Bytes,
) -> Response<Body> {
    let response = build_response(&shared, &method, &uri, &headers, body.into()).await.unwrap_or_else(|error| {
        let mut response = Response::new(error.to_string().into_bytes());
        *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
        response
    });
    let traffic = &mut shared.lock().traffic;
    traffic.request_count += 1;
    traffic.response_bytes += response.body().len();
    response.map(Body::from)
}

async fn build_response(
    shared: &SharedState,
    method: &Method,
    uri: &Uri,
    headers: &HeaderMap,
    mut body: Vec<u8>,
) -> Result<Response<Vec<u8>>> {
    let response = Response::builder();
    let (fault, command) = {
        let state = shared.lock();
        if state.requires_authentication && !has_credentials(headers) {
            return Ok(response.status(401).header(WWW_AUTHENTICATE, "Basic realm=\"git\"").body(Vec::new())?);
        }
        (state.fault, route_request(&state, method, uri, headers))
    };
    match fault {
        Some(GitFault::Status(status)) => return Ok(response.status(status).body(Vec::new())?),
        Some(GitFault::Html) => {
            return Ok(response.header(CONTENT_TYPE, "text/html").body("<html>Sign in</html>".into())?);
        }
        Some(GitFault::Redirect) if !uri.path().contains(".git/") => {
            let location = uri.to_string().replace("/info/", ".git/info/").replace("/git-", ".git/git-");
            return Ok(response.status(301).header(LOCATION, location).body(Vec::new())?);
        }
        Some(GitFault::IgnorePrefixes) => body = remove_prefixes(&body),
        _ => {}
    }
    let Some(command) = command else { return Ok(response.status(404).body(Vec::new())?) };

    let mut response = run_backend(command, &body).await?;
    let body = response.body_mut();
    match fault {
        Some(GitFault::Truncated) => body.truncate(body.len().saturating_sub(4)),
        Some(GitFault::Empty) => body.clear(),
        _ => {}
    }
    Ok(response)
}

fn has_credentials(headers: &HeaderMap) -> bool {
    let credentials = BASE64_STANDARD.encode(format!("{}:{}", GitServer::USERNAME, GitServer::TOKEN));
    headers.get(AUTHORIZATION).is_some_and(|value| *value == format!("Basic {credentials}"))
}

/// Returns `None` if `uri` is not a route of a repo.
fn route_request(state: &ServerState, method: &Method, uri: &Uri, headers: &HeaderMap) -> Option<Command> {
    let (path, route) = ["/info/refs", "/git-upload-pack", "/git-receive-pack"]
        .into_iter()
        .find_map(|route| Some((uri.path().strip_prefix('/')?.strip_suffix(route)?, route)))?;
    let directory = state.directories.get(path).or_else(|| state.directories.get(path.strip_suffix(".git")?))?;
    let mut command = create_backend_command(directory, route, method, uri, headers);
    command.env("GIT_CONFIG_VALUE_0", (!state.is_filter_disabled).to_string());
    Some(command)
}

/// Serves `route`, such as `/info/refs`, of the repo in `directory`. Filters and pushes are allowed.
pub(crate) fn create_backend_command(
    directory: &str,
    route: &str,
    method: &Method,
    uri: &Uri,
    headers: &HeaderMap,
) -> Command {
    let get_header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let mut command = Command::new("git");
    command.args(["-c", "http.receivepack=true", "http-backend"]).envs([
        ("GIT_CONFIG_COUNT", "1"),
        ("GIT_CONFIG_KEY_0", "uploadpack.allowFilter"),
        ("GIT_CONFIG_VALUE_0", "true"),
        ("GIT_CONFIG_GLOBAL", "/dev/null"),
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("GIT_PROJECT_ROOT", directory),
        ("GIT_PROTOCOL", get_header("git-protocol")),
        ("CONTENT_TYPE", get_header("content-type")),
        ("HTTP_CONTENT_ENCODING", get_header("content-encoding")),
        ("PATH_INFO", route),
        ("QUERY_STRING", uri.query().unwrap_or_default()),
        ("REQUEST_METHOD", method.as_str()),
    ]);
    command
}

/// Runs `command` as a CGI program.
pub(crate) async fn run_backend(mut command: Command, body: &[u8]) -> Result<Response<Vec<u8>>> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut stdin = child.stdin.take().context("git has no standard input")?;
    // The write fails if git rejects the request without reading it.
    let (_, output) = tokio::join!(async move { stdin.write_all(body).await }, child.wait_with_output());
    let output = output?.stdout;
    let header_length = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").context("git sent no headers")?;

    let mut response = Response::builder();
    for (name, value) in str::from_utf8(&output[..header_length])?.lines().filter_map(|line| line.split_once(": ")) {
        response = if name == "Status" { response.status(&value[..3]) } else { response.header(name, value) };
    }
    Ok(response.body(output[header_length + 4..].to_vec())?)
}

/// Removes the `ref-prefix` packets from a request.
fn remove_prefixes(mut request: &[u8]) -> Vec<u8> {
    let parse_length = |bytes: &[u8]| usize::from_str_radix(str::from_utf8(bytes.get(..4)?).ok()?, 16).ok();
    let mut filtered = Vec::new();
    while let Some(packet) = parse_length(request).and_then(|length| request.split_off(..length.max(4))) {
        if !packet[4..].starts_with(b"ref-prefix ") {
            filtered.extend(packet);
        }
    }
    filtered.extend(request);
    filtered
}
