//! The `command` target, and the ports through which a server runs commands and exposes their output.

use std::io;

use async_trait::async_trait;
use headsync_config as config;
use headsync_model::{Failure, Payload, RepoId};
use headsync_storage::Lease;

use crate::context::TargetContext;
use crate::target::{DeployOutcome, Target};

#[async_trait]
pub trait CommandRunner: Send + Sync {
    /// Returns within the `timeout` of `config`. Dropping the future kills the command.
    async fn run_command(
        &self,
        config: &config::CommandTarget,
        context: TargetContext<'_>,
        payload: &Payload,
    ) -> Result<(), Failure>;

    /// Fails if this machine can never run the command.
    async fn check_command(&self, config: &config::CommandTarget) -> Result<(), Failure>;
}

pub trait CommandLogs: Send + Sync {
    /// Reads at `cursor`, or from the start of the latest attempt. Returns `None` if there is no such log.
    fn read_log(&self, key: &LogKey, cursor: Option<LogCursor>) -> io::Result<Option<LogChunk>>;

    /// The attempts that have a log and ran with one of `payload_ids`, oldest first.
    fn list_attempts(&self, key: &LogKey, payload_ids: &[String]) -> Vec<u64>;

    /// Deletes the log of every attempt of `key`.
    fn delete_logs(&self, key: &LogKey) -> io::Result<()>;
}

/// The fields have the values that the payload has.
pub struct LogKey {
    pub site: String,
    pub repo_id: RepoId,
    pub pull_request: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct LogCursor {
    pub attempt: u64,
    pub offset: u64,
}

pub struct LogChunk {
    /// Its secrets are masked.
    pub text: String,
    pub next: LogCursor,
    /// Whether more text may be available at once.
    pub has_more: bool,
    pub is_running: bool,
}

pub(crate) struct CommandTarget<'a> {
    pub config: &'a config::CommandTarget,
    pub runner: Option<&'a dyn CommandRunner>,
}

impl CommandTarget<'_> {
    fn get_runner(&self) -> Result<&dyn CommandRunner, Failure> {
        self.runner.ok_or_else(|| Failure::refused("a `command` target runs only under `headsync serve`"))
    }
}

#[async_trait]
impl Target for CommandTarget<'_> {
    async fn start_deploy(
        &self,
        context: TargetContext<'_>,
        payload: &Payload,
        lease: Lease,
    ) -> Result<DeployOutcome, Failure> {
        context.check_lease(lease)?;
        self.get_runner()?.run_command(self.config, context, payload).await.map(|()| DeployOutcome::Live)
    }

    async fn check_config(&self) -> Result<(), Failure> {
        self.get_runner()?.check_command(self.config).await
    }
}
