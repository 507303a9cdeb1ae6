//! Configures and runs the `gitea` program in a temporary directory.

use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::wait::wait_until;

const STARTUP_TIMEOUT: Duration = Duration::from_secs(90);

/// The user and group id of `nobody`.
const NOBODY_ID: u32 = 65534;

pub(super) struct GiteaProcess {
    pub url: String,
    /// Declared before `directory`, so that it is killed before its files are removed.
    child: Option<Child>,
    directory: TempDir,
    /// Gitea refuses to run as root, so root runs it as `nobody`.
    is_root: bool,
}

impl GiteaProcess {
    /// Creates the configuration and the database, without starting the server.
    pub async fn install() -> Result<Self> {
        let directory = TempDir::new()?;
        let is_root = directory.path().metadata()?.uid() == 0;
        let port = find_free_port()?;
        let process = Self { url: format!("http://127.0.0.1:{port}"), child: None, directory, is_root };
        let path = process.directory.path();
        let user = if is_root { "nobody".into() } else { run_command(Command::new("id").arg("-un")).await? };
        std::fs::write(path.join("app.ini"), format_config(path, &user, port))?;

        let program = find_program()?;
        if is_root {
            chown(path, Some(NOBODY_ID), Some(NOBODY_ID))?;
            chown(path.join("app.ini"), Some(NOBODY_ID), Some(NOBODY_ID))?;
            // `nobody` may have no access to the directories above the program.
            if std::fs::hard_link(&program, path.join("gitea")).is_err() {
                run_command(Command::new("cp").arg(program).arg(path)).await?;
            }
        } else {
            symlink(program, path.join("gitea"))?;
        }
        run_command(process.create_command().arg("migrate")).await?;
        Ok(process)
    }

    /// Creates an administrator, and returns its access token.
    pub async fn create_user(&self) -> Result<String> {
        let arguments = "admin user create --admin --username tester --email tester@example.com --random-password \
                         --must-change-password=false --access-token";
        let output = run_command(self.create_command().args(arguments.split_whitespace())).await?;
        Ok(output.split_whitespace().last().context("gitea printed no token")?.to_owned())
    }

    pub async fn start(&mut self, client: &reqwest::Client) -> Result<()> {
        let log_path = self.directory.path().join("gitea.log");
        let log = std::fs::File::create(&log_path)?;
        let mut child = self.create_command().arg("web").stdout(log.try_clone()?).stderr(log).spawn()?;
        let health_url = format!("{}/api/healthz", self.url);
        let is_ready = wait_until("Gitea to start", STARTUP_TIMEOUT, async || {
            if !matches!(child.try_wait(), Ok(None)) {
                return Some(false);
            }
            client.get(&health_url).send().await.ok()?.status().is_success().then_some(true)
        });
        ensure!(is_ready.await?, "Gitea exited: {}", std::fs::read_to_string(log_path)?);
        self.child = Some(child);
        Ok(())
    }

    pub async fn stop(&mut self) -> Result<()> {
        if let Some(mut child) = self.child.take() {
            child.kill().await?;
        }
        Ok(())
    }

    fn create_command(&self) -> Command {
        let path = self.directory.path();
        let mut command = Command::new(path.join("gitea"));
        command.arg("--config").arg(path.join("app.ini")).current_dir(path).stdin(Stdio::null()).kill_on_drop(true);
        command.env_clear().env("HOME", path).env("PATH", std::env::var_os("PATH").unwrap_or_default());
        if self.is_root {
            command.uid(NOBODY_ID).gid(NOBODY_ID);
        }
        command
    }
}

/// Returns the trimmed standard output.
pub(super) async fn run_command(command: &mut Command) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let output = command.output().await.with_context(|| format!("cannot start {program}"))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{program} failed: {stdout}{stderr}");
    Ok(stdout.trim().to_owned())
}

fn find_program() -> Result<PathBuf> {
    let default_directory = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/tools");
    let program =
        std::env::var_os("HEADSYNC_TOOLS").map_or_else(default_directory, PathBuf::from).join("gitea/bin/gitea");
    program.canonicalize().with_context(|| format!("{} is missing: infra/test installs it", program.display()))
}

/// The port is below the ephemeral range, so that no connection takes it while the server is stopped.
fn find_free_port() -> Result<u16> {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(20_000..32_768)).take(100);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).context("no loopback port is free")
}

fn format_config(directory: &Path, user: &str, port: u16) -> String {
    format!(
        "RUN_USER = {user}
WORK_PATH = {}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[webhook]
ALLOWED_HOST_LIST = loopback
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
",
        directory.display()
    )
}
