//! A home directory with a configuration, AWS profiles and a stub of SAM.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use headsync_fakes::wait_until;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::task::JoinSet;

use crate::mock_aws::{ADMIN_TOKEN, MockAws};

pub const TEMPLATE: &str = include_str!("../../../../template.yaml");
const TEST_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/deploy");

pub struct Workstation {
    pub aws: Arc<MockAws>,
    pub environment: BTreeMap<&'static str, String>,
    directory: TempDir,
    server: Option<Child>,
    _tasks: JoinSet<std::io::Result<()>>,
}

pub fn get_python_path() -> PathBuf {
    PathBuf::from(std::env::var("HEADSYNC_TOOLS").expect("run this through infra/test")).join("sam/bin/python")
}

impl Workstation {
    pub async fn new() -> Self {
        let directory = TempDir::with_prefix("deploy test ").unwrap();
        let home = directory.path().display().to_string();
        let (aws, tasks) = MockAws::start(directory.path().join("sam-deploy.toml")).await;
        let environment = [
            ("HOME", home.as_str()),
            ("TMPDIR", &home),
            ("PATH", &format!("{home}:/usr/bin:/bin")),
            ("HEADSYNC_URL", &aws.get_admin_url()),
            ("HEADSYNC_ADMIN_TOKEN", ADMIN_TOKEN),
            ("AWS_ENDPOINT_URL", &aws.url),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_REGION", "eu-west-1"),
            ("AWS_ACCESS_KEY_ID", "environment"),
            ("AWS_SECRET_ACCESS_KEY", "secret"),
            ("AWS_SESSION_TOKEN", "canary-session-token"),
        ]
        .map(|(name, value)| (name, value.to_owned()));
        for program in ["sam", "cargo-lambda"] {
            symlink(format!("{TEST_DIRECTORY}/sam_stub.sh"), directory.path().join(program)).unwrap();
        }
        let workstation = Self { aws, environment: environment.into(), directory, server: None, _tasks: tasks };
        workstation.write_file("template.yaml", TEMPLATE);
        workstation.write_file("headsync.toml", "[admin]\ntoken.env = 'HEADSYNC_ADMIN_TOKEN'");
        workstation
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write_file(&self, name: &str, text: &str) {
        fs::create_dir_all(self.get_path(name).parent().unwrap()).unwrap();
        fs::write(self.get_path(name), text).unwrap();
    }

    pub fn remove_environment_credentials(&mut self) {
        for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"] {
            self.environment.remove(name);
        }
    }

    /// Makes the stub evaluate its arguments with the code of the SAM CLI, which takes about a second.
    pub fn enable_sam_evaluation(&mut self) {
        self.environment.insert("SAM_PYTHON", get_python_path().display().to_string());
        self.environment.insert("SAM_SCRIPT", format!("{TEST_DIRECTORY}/evaluate_sam_arguments.py"));
    }

    pub fn read_sam_evaluation(&self) -> Value {
        serde_json::from_slice(&fs::read(self.get_path("sam-evaluation.json")).unwrap()).unwrap()
    }

    /// Returns the parameters of `sam SUBCOMMAND` as `NAME=VALUE`, and removes their file.
    pub fn take_sam_parameters(&self, subcommand: &str) -> String {
        let path = self.get_path(&format!("sam-{subcommand}.toml"));
        let parameters: BTreeMap<String, String> = toml::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
        fs::remove_file(path).unwrap();
        Vec::from_iter(parameters.iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
    }

    /// `line` is split as a shell would split it.
    fn build_command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_headsync"));
        command.args(shlex::split(line).unwrap()).current_dir(self.directory.path());
        command.env_clear().envs(&self.environment).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// Asserts the exit code, and returns the standard error followed by the standard output.
    pub async fn run_with_exit_code(&self, line: &str, exit_code: i32) -> String {
        let output = self.build_command(line).output().await.unwrap();
        let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
        assert_eq!(output.status.code(), Some(exit_code), "`{line}`: {text}");
        text
    }

    pub async fn run_command(&self, line: &str) -> String {
        self.run_with_exit_code(line, 0).await
    }

    /// Asserts that the command fails before SAM runs, and that its output has each of `expected_texts`.
    pub async fn assert_refused(&self, line: &str, expected_texts: &[&str]) -> String {
        let output = self.run_with_exit_code(line, 1).await;
        for expected in expected_texts {
            assert!(output.contains(expected), "`{line}` did not print {expected:?}: {output}");
        }
        assert!(!self.get_path("sam-deploy.toml").exists() && !self.get_path("sam-build.toml").exists());
        output
    }

    /// Starts the server that is behind the mock's function URL.
    pub async fn start_server(&mut self) {
        let log_path = self.get_path("server.log");
        let mut command = self.build_command("serve --listen 127.0.0.1:0");
        let server = self.server.insert(command.stderr(File::create(&log_path).unwrap()).spawn().unwrap());
        let find_url = async || {
            let log = fs::read_to_string(&log_path).unwrap();
            assert!(server.try_wait().unwrap().is_none(), "the server exited: {log}");
            Some(log.split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
        };
        let url = wait_until("the server to listen", Duration::from_secs(60), find_url).await.unwrap();
        self.aws.lock_state().server_url = url;
    }
}
