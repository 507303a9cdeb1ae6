//! A project directory, a fake GitHub, a fake builder, and a headsync server between them.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Output, Stdio};
use std::time::Duration;

use headsync_fakes::{Builder, GitHub, Request, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

/// Longer than the one-minute interval of the stack's schedule.
pub const TIMEOUT: Duration = Duration::from_secs(100);

pub const ADMIN_TOKEN: &str = "canary-admin-token";

pub struct Project {
    pub directory: TempDir,
    pub github: GitHub,
    pub builder: Builder,
    pub url: String,
    pub admin_token: String,
    /// The `PATH` of each command, and so of the server.
    pub search_path: String,
    /// Added to the environment of each command.
    pub extra_variables: BTreeMap<&'static str, String>,
    server: Option<Child>,
}

/// Returns an environment variable that `infra/test` sets.
pub fn get_env_var(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run this through infra/test"))
}

pub fn get_tool_path(path: &str) -> PathBuf {
    PathBuf::from(get_env_var("HEADSYNC_TOOLS")).join(path)
}

/// Returns the peak resident memory of a process.
pub fn read_peak_megabytes(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
}

impl Project {
    pub async fn new() -> Self {
        let github = GitHub::start().await.unwrap();
        let builder = Builder::start().await.unwrap();
        let url = "http://127.0.0.1:9".into();
        let admin_token = ADMIN_TOKEN.into();
        let search_path = get_env_var("PATH");
        let directory = TempDir::new().unwrap();
        let extra_variables = BTreeMap::new();
        Self { directory, github, builder, url, admin_token, search_path, extra_variables, server: None }
    }

    /// Starts a server, and waits until its site `docs` is live on repo 1. `keys` is added to the site's table.
    pub async fn start_with_docs_site(keys: &str) -> Self {
        let mut project = Self::new().await;
        project.github.create_repo("acme/docs");
        project.write_config(&project.format_site("docs", "acme/docs", keys));
        project.start_server().await;
        project.wait_for_state("docs", "live").await;
        project
    }

    /// Returns a `[[site]]` table. Unless `keys` sets them, the target is the builder and the debounce is zero.
    pub fn format_site(&self, name: &str, repo: &str, keys: &str) -> String {
        let target = format!(
            "target = {{ kind = 'http', url = '{}/{name}', secret = {{ env = 'DEPLOY_SECRET' }} }}",
            self.builder.url
        );
        let unless_overridden = |line: &str| {
            if keys.contains(line.split_inclusive('=').next().unwrap()) { String::new() } else { line.into() }
        };
        format!(
            "[[site]]\nname = '{name}'\nrepo = '{repo}'\n{}\n{}\n{keys}\n",
            unless_overridden(&target),
            unless_overridden("debounce = '0s'")
        )
    }

    /// Writes `headsync.toml`, with `tail` appended to its `[github]` table.
    pub fn write_config(&self, tail: &str) {
        let secrets = "webhook_secret = [{ file = 'retiring' }, { env = 'WEBHOOK_SECRET' }]";
        self.write_file("retiring", "retiring-secret\r\n");
        let admin = "[admin]\ntoken = { env = 'HEADSYNC_ADMIN_TOKEN' }";
        self.write_file(
            "headsync.toml",
            &format!("{admin}\n[github]\napi_url = '{}'\n{secrets}\n{tail}", self.github.url),
        );
    }

    pub fn write_file(&self, name: &str, text: &str) {
        std::fs::write(self.directory.path().join(name), text).unwrap();
    }

    pub fn read_file(&self, name: &str) -> String {
        std::fs::read_to_string(self.directory.path().join(name)).unwrap_or_default()
    }

    /// `line` is split at its spaces.
    pub fn build_command(&self, line: &str) -> Command {
        let mut command =
            Command::new(std::env::var("HEADSYNC_BINARY").unwrap_or(env!("CARGO_BIN_EXE_headsync").into()));
        let emulator_url = std::env::var("AWS_ENDPOINT_URL").ok().filter(|url| url.starts_with("http://127.0.0.1:"));
        command
            .stdin(Stdio::null())
            .args(line.split(' '))
            .current_dir(self.directory.path())
            .kill_on_drop(true)
            .env_clear()
            .envs([
                ("PATH", &*self.search_path),
                ("HEADSYNC_URL", &self.url),
                ("HEADSYNC_ADMIN_TOKEN", &self.admin_token),
                ("GITHUB_TOKEN", GitHub::TOKEN),
                ("WEBHOOK_SECRET", GitHub::WEBHOOK_SECRET),
                ("DEPLOY_SECRET", Builder::SECRET),
                ("AWS_ENDPOINT_URL", emulator_url.as_deref().unwrap_or("http://127.0.0.1:9")),
                ("AWS_REGION", "us-east-1"),
                ("AWS_ACCESS_KEY_ID", "test"),
                ("AWS_SECRET_ACCESS_KEY", "test"),
                ("AWS_EC2_METADATA_DISABLED", "true"),
            ])
            .envs(&self.extra_variables);
        command
    }

    pub async fn run_unchecked(&self, line: &str) -> Output {
        self.build_command(line).output().await.unwrap()
    }

    /// Asserts that the command succeeds, and returns its standard output.
    pub async fn run_command(&self, line: &str) -> String {
        let output = self.run_unchecked(line).await;
        assert!(output.status.success(), "`{line}`: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Asserts that the command exits with status 1 and prints `cause` to standard error.
    pub async fn assert_fails(&self, line: &str, cause: &str) {
        let output = self.run_unchecked(line).await;
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(1) && error.contains(cause),
            "`{line}` exited with {}: {error}",
            output.status
        );
    }

    pub async fn run_json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run_command(&format!("{line} --json")).await).unwrap()
    }

    /// Returns every stored record as text.
    pub async fn export_store(&self) -> String {
        self.run_command("export all.jsonl").await;
        let text = self.read_file("all.jsonl");
        std::fs::remove_file(self.directory.path().join("all.jsonl")).unwrap();
        text
    }

    /// Returns the server's peak resident memory.
    pub fn get_peak_megabytes(&self) -> f64 {
        read_peak_megabytes(self.server_id())
    }

    pub async fn start_server(&mut self) {
        let log = std::fs::File::create(self.directory.path().join("log")).unwrap();
        let mut serve = self.build_command("serve --config headsync.toml --data data --listen 127.0.0.1:0");
        let server = self.server.insert(serve.stdin(Stdio::null()).stderr(log).spawn().unwrap());
        let log = self.directory.path().join("log");
        let get_listen_url = async || {
            let log = std::fs::read_to_string(&log).unwrap();
            assert!(server.try_wait().unwrap().is_none(), "the server exited: {log}");
            Some(log.split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
        };
        self.url = wait_until("the server to listen", TIMEOUT, get_listen_url).await.unwrap();
        self.github.state().hook_url = format!("{}/github", self.url);
    }

    pub fn has_server(&self) -> bool {
        self.server.is_some()
    }

    pub fn server_id(&self) -> u32 {
        self.server.as_ref().unwrap().id().unwrap()
    }

    pub fn server_pid(&self) -> Pid {
        Pid::from_raw(self.server_id().cast_signed()).unwrap()
    }

    /// Sends `signal` to the server, and waits for its exit.
    pub async fn stop_server(&mut self, signal: Signal) -> ExitStatus {
        kill_process(self.server_pid(), signal).unwrap();
        let mut server = self.server.take().unwrap();
        let status = server.wait().await.unwrap();
        assert!(status.signal().is_none_or(|number| number == signal.as_raw()));
        status
    }

    /// Returns the URL of a public route, which on the stack has another host than the admin API.
    pub fn get_inbound_url(&self, route: &str) -> String {
        format!("{}{route}", self.github.state().hook_url.trim_end_matches("/github"))
    }

    /// Waits until the builder has received at least `count` requests, and returns all of them.
    pub async fn wait_for_requests(&self, count: usize) -> Vec<Request> {
        let get_requests =
            async || if self.builder.request_count() >= count { Some(self.builder.requests()) } else { None };
        wait_until("the builder's requests", TIMEOUT, get_requests)
            .await
            .unwrap_or_else(|error| panic!("{error}\n{}", self.read_file("log")))
    }

    /// Pushes to `main` and delivers the webhook. Returns the commit.
    pub async fn push_and_deliver(&self, repo_id: u64) -> String {
        let push = self.github.push(repo_id, "main", "Edit").unwrap();
        assert_eq!(self.github.deliver(&push).await, 202);
        push.sha().to_owned()
    }

    /// Waits until a row of `site` is in `state`, and returns that row.
    pub async fn wait_for_state(&self, site: &str, state: &str) -> Value {
        self.wait_for_row(site, |row| row["state"] == state).await
    }

    pub async fn wait_until_live(&self, site: &str, sha: &str) {
        self.wait_for_row(site, |row| row["state"] == "live" && row["live"] == sha).await;
    }

    pub async fn wait_for_row(&self, site: &str, is_expected: impl Fn(&Value) -> bool) -> Value {
        let mut rows = Value::Null;
        let result = wait_until(site, TIMEOUT, async || {
            rows = self.run_json(&format!("status {site}")).await;
            rows.as_array().unwrap().iter().find(|row| is_expected(row)).cloned()
        });
        result.await.unwrap_or_else(|error| panic!("{error}: {rows}\n{}", self.read_file("log")))
    }

    /// Waits until the builder has received a request for `sha`, and returns that request.
    pub async fn wait_for_deploy(&self, sha: &str) -> Request {
        let find_request = async || self.builder.requests().into_iter().find(|find_request| find_request.sha() == sha);
        wait_until("the builder's request", TIMEOUT, find_request).await.unwrap()
    }

    pub fn get_site_requests(&self, site: &str) -> Vec<Request> {
        self.builder.requests().into_iter().filter(|request| request.payload["site"] == site).collect()
    }

    /// Verifies a delivered push, a lost webhook, a dead letter and its retry, under `serve` or on the stack.
    /// `site` must be live and have [`TWO_QUICK_ATTEMPTS`].
    pub async fn verify_deploy_lifecycle(&self, site: &str, repo_id: u64) {
        let push = self.github.push(repo_id, "main", "Edit").unwrap();
        assert_eq!([self.github.deliver(&push).await, self.github.deliver(&push).await], [202, 200]);
        self.wait_until_live(site, push.sha()).await;

        let lost_push = self.github.push(repo_id, "main", "Lost").unwrap();
        assert_eq!(self.wait_for_deploy(lost_push.sha()).await.payload["reason"], "reconciler");
        self.wait_until_live(site, lost_push.sha()).await;

        self.builder.set_response(500, &[]);
        let failing_sha = self.push_and_deliver(repo_id).await;
        self.wait_for_state(site, "dead").await;
        // On the stack, the list also has the dead letters of other tests.
        let find_dead_letter = async || {
            self.run_json("dead list")
                .await
                .as_array()
                .unwrap()
                .iter()
                .find(|dead_letter| dead_letter["site"] == site)
                .cloned()
        };
        let dead_letter = find_dead_letter().await.unwrap();
        assert_eq!(
            (&dead_letter["attempts"], &dead_letter["payload"]),
            (&2.into(), &self.wait_for_deploy(&failing_sha).await.payload)
        );
        assert_eq!(dead_letter["error"], "the target answered 500 Internal Server Error");
        assert_eq!(self.run_json("sweep").await["changed"], 0);

        self.builder.set_response(200, &[]);
        let newest_push = self.github.push(repo_id, "main", "Fix").unwrap();
        self.run_command(&format!("dead retry {}", dead_letter["id"].as_str().unwrap())).await;
        self.wait_until_live(site, newest_push.sha()).await;
        assert_eq!(find_dead_letter().await, None);
        let deployed_shas: Vec<_> =
            self.get_site_requests(site).iter().map(|request| request.sha().to_owned()).collect();
        assert_eq!(
            deployed_shas,
            [&self.github.first_commit, push.sha(), lost_push.sha(), &failing_sha, &failing_sha, newest_push.sha()]
        );
    }
}

pub const TWO_QUICK_ATTEMPTS: &str = "retry = { attempts = 2, first_delay = '100ms' }";
