//! Runs the git binary without the machine's configuration.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use headsync_source::CloneAccess;
use rustix::process::{Pid, Signal, kill_process_group};
use secrecy::{ExposeSecret, SecretString};
use tempfile::NamedTempFile;
use url::Url;

use crate::error::CheckoutError;

/// Enough for the listing of about a million files.
const MAX_OUTPUT_BYTES: u64 = 128 << 20;
const MAX_ERROR_BYTES: u64 = 16 << 10;

const ENVIRONMENT: [(&str, &str); 8] = [
    // Without HOME, curl would find `.netrc` through the user database.
    ("HOME", "/dev/null"),
    ("LC_ALL", "C"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_ATTR_NOSYSTEM", "1"),
    ("GIT_ALLOW_PROTOCOL", "http:https"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

const SETTINGS: [&str; 9] = [
    "core.hooksPath=/dev/null",
    // A new process discards the cache, so no write needs to survive a crash.
    "core.fsync=none",
    "fetch.unpackLimit=1",
    "gc.auto=0",
    "maintenance.auto=false",
    "protocol.version=2",
    "http.followRedirects=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=120",
];

const PROXY_VARIABLES: [&str; 6] = ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"];

/// The server's variable, and git's equivalent.
const CERTIFICATE_VARIABLES: [(&str, &str); 2] =
    [("SSL_CERT_FILE", "GIT_SSL_CAINFO"), ("SSL_CERT_DIR", "GIT_SSL_CAPATH")];

/// The credential reaches git through a socket, because a command can read git's arguments and environment in `/proc`.
/// git does not pass its standard input to a credential helper, so a shell first moves the socket to descriptor 3.
const FETCH_WRAPPER: &str = r#"exec git "$@" 3<&0 </dev/null"#;
const CREDENTIAL_HELPER: &str = r#"!f() { test "$1" != get || cat <&3; }; f"#;

const OUTAGE_MESSAGES: [&str; 3] = ["unable to access", "RPC failed", "early EOF"];

pub fn check_git_installed() -> io::Result<()> {
    create_command("git").arg("--version").output().map(drop)
}

/// Runs git processes in sequence. Another thread can cancel them.
#[derive(Default)]
pub(crate) struct GitRunner {
    state: Mutex<RunnerState>,
}

#[derive(Default)]
struct RunnerState {
    is_cancelled: bool,
    process_group: Option<Pid>,
}

impl GitRunner {
    /// Kills the running process, and makes every later call fail.
    pub fn cancel(&self) {
        let mut state = self.lock_state();
        state.is_cancelled = true;
        if let Some(process_group) = state.process_group {
            _ = kill_process_group(process_group, Signal::KILL);
        }
    }

    /// Runs a subcommand that needs neither the network nor a working tree. Returns its standard output.
    pub fn run_local(&self, git_directory: &Path, arguments: &[&str]) -> Result<Vec<u8>, CheckoutError> {
        let mut command = create_command("git");
        configure_repository(&mut command, git_directory).args(arguments);
        self.run_to_exit(command, arguments[0], b"")
    }

    /// Writes files of the index to `working_tree`. Each of the `paths` ends in a NUL.
    pub fn write_files(&self, git_directory: &Path, working_tree: &Path, paths: &[u8]) -> Result<(), CheckoutError> {
        let mut command = create_command("git");
        configure_repository(&mut command, git_directory).current_dir(working_tree).env("GIT_WORK_TREE", working_tree);
        command.args(["checkout-index", "-z", "--stdin"]);
        self.run_to_exit(command, "checkout-index", paths).map(drop)
    }

    /// Fetches one commit without its history. `url` must be below the `base_url` of `access`.
    pub fn fetch_commit(
        &self,
        git_directory: &Path,
        access: &CloneAccess,
        url: &Url,
        refspec: &str,
    ) -> Result<(), CheckoutError> {
        let mut command = create_command("/bin/sh");
        configure_repository(command.args(["-c", FETCH_WRAPPER, "sh"]), git_directory);
        // Plain HTTP is allowed only on loopback, and a proxy would see the credential.
        if url.scheme() == "https" {
            let variables = PROXY_VARIABLES.map(|name| (name, name)).into_iter().chain(CERTIFICATE_VARIABLES);
            command.envs(variables.filter_map(|(name, git_name)| Some((git_name, std::env::var_os(name)?))));
        }
        let root_bundle = write_root_bundle(git_directory)?;
        command.envs(root_bundle.as_ref().map(|file| ("GIT_SSL_CAINFO", file.path())));
        let credential = access.authorization.as_ref().map(format_credential).transpose()?;
        if credential.is_some() {
            let helper = format!("credential.{}.helper={CREDENTIAL_HELPER}", url.origin().ascii_serialization());
            command.args(["-c", &helper, "-c", "http.proactiveAuth=basic"]);
        }
        command.args(["fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--"]);
        command.args([url.as_str(), refspec]);
        let input = credential.as_ref().map_or("", ExposeSecret::expose_secret);
        self.run_to_exit(command, "fetch", input.as_bytes()).map(drop)
    }

    fn run_to_exit(&self, mut command: Command, subcommand: &str, input: &[u8]) -> Result<Vec<u8>, CheckoutError> {
        let (mut input_writer, input_reader) = UnixStream::pair()?;
        let (output_reader, output_writer) = io::pipe()?;
        let (error_reader, error_writer) = io::pipe()?;
        command.stdin(OwnedFd::from(input_reader)).stdout(output_writer).stderr(error_writer).process_group(0);

        let mut state = self.lock_state();
        if state.is_cancelled {
            return Err(CheckoutError::Failed("the checkout was cancelled".into()));
        }
        let mut child = command.spawn()?;
        state.process_group = Some(Pid::from_child(&child));
        // `command` holds the child's ends of the pipes.
        drop((state, command));

        let streams = std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, move || input_writer.write_all(input))?;
            let error =
                std::thread::Builder::new().spawn_scoped(scope, || read_bounded(error_reader, MAX_ERROR_BYTES))?;
            let output = read_bounded(output_reader, MAX_OUTPUT_BYTES)?;
            io::Result::Ok((output, error.join().expect("reading a pipe does not panic")?))
        });
        // Cleared before `wait`, after which the id may be reused.
        self.lock_state().process_group = None;
        let status = child.wait()?;
        let (output, error) = streams?;
        if output.len() as u64 == MAX_OUTPUT_BYTES {
            return Err(CheckoutError::Failed(format!("git {subcommand} printed {MAX_OUTPUT_BYTES} bytes or more")));
        }
        if status.success() {
            return Ok(output);
        }
        let message = format!("git {subcommand} ended with {status}: {}", String::from_utf8_lossy(&error).trim());
        let is_outage = OUTAGE_MESSAGES.iter().any(|text| message.contains(text));
        Err(if is_outage { CheckoutError::Unavailable(message) } else { CheckoutError::Failed(message) })
    }

    fn lock_state(&self) -> MutexGuard<'_, RunnerState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn create_command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).envs(ENVIRONMENT);
    command.stdin(Stdio::null());
    command
}

fn configure_repository<'a>(command: &'a mut Command, git_directory: &Path) -> &'a mut Command {
    command.current_dir(git_directory).env("GIT_DIR", git_directory);
    command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
}

/// git takes one file of roots, so an extra CA needs a file that also has the system's.
fn write_root_bundle(directory: &Path) -> io::Result<Option<NamedTempFile>> {
    let Some(bundle) = headsync_tls::create_root_bundle() else { return Ok(None) };
    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(bundle.as_bytes())?;
    Ok(Some(file))
}

fn read_bounded(reader: impl Read, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Converts the value of an `Authorization` header to the output of a credential helper.
fn format_credential(authorization: &SecretString) -> Result<SecretString, CheckoutError> {
    let decode = || {
        let encoded = authorization.expose_secret().strip_prefix("Basic ")?;
        let text = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
        let (username, password) = text.split_once(':').filter(|_| !text.contains(char::is_control))?;
        Some(format!("username={username}\npassword={password}\n").into())
    };
    decode().ok_or_else(|| CheckoutError::Failed("the source's credential is not a username and a password".into()))
}
