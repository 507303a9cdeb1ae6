//! One attempt of a command: its checkout, its process, its log and its result.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;

use async_trait::async_trait;
use headsync_checkout::{Checkout, check_git_installed};
use headsync_config::{self as config, Variable, get_variable_value};
use headsync_model::{Failure, Payload};
use headsync_secrets::Secrets;
use headsync_targets::{CommandRunner, LogKey, TargetContext};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, timeout_at};

use crate::checkout::prepare_checkout;
use crate::environment::{CHECKOUT_VARIABLE, build_environment};
use crate::failure::{DEFERRAL_DELAY, create_local_failure};
use crate::output::OutputRecorder;
use crate::protocol::{Launch, Report};
use crate::runtime::CommandRuntime;
use crate::user::User;

pub struct LocalCommandRunner {
    secrets: Arc<Secrets>,
    working_directory: PathBuf,
    runtime: Option<Arc<CommandRuntime>>,
}

#[async_trait]
impl CommandRunner for LocalCommandRunner {
    async fn run_command(
        &self,
        config: &config::CommandTarget,
        context: TargetContext<'_>,
        payload: &Payload,
    ) -> Result<(), Failure> {
        let deadline = Instant::now() + config.timeout;
        let runtime = self.runtime.as_deref().ok_or_else(|| Failure::refused("no server is running commands"))?;
        match runtime.supervision.wait_for_previous_runs(&compute_run_prefix(payload)).await {
            Ok(true) => {}
            Ok(false) => {
                let cause = "a process of the site's previous command has not exited yet";
                return Err(Failure::queued(cause, Timestamp::now() + DEFERRAL_DELAY));
            }
            Err(error) => return convert_report(config, error.into(), ""),
        }

        let key = LogKey { site: payload.site.clone(), repo_id: payload.repo_id, pull_request: payload.pull_request };
        let mut output = OutputRecorder::new(&self.secrets, runtime.logs.create_log(&key, &payload.id));
        // Dropping the future kills the command, so the outcome of a timeout is known.
        let attempt = timeout_at(deadline, self.run_attempt(runtime, config, context, payload, &mut output)).await;
        output.flush_output();
        let attempt = attempt.unwrap_or_else(|_| {
            Err(Failure::unavailable(format!("the command timed out after {:?}, and was killed", config.timeout)))
        });
        let (report, checkout) = attempt.inspect_err(|failure| output.write_notice(&failure.error))?;

        // A live process could write to the tree during its next use.
        if let Some(checkout) = checkout
            && !matches!(report, Report::Exited { has_live_descendants: true, .. } | Report::SupervisorDied { .. })
        {
            _ = timeout_at(deadline, checkout.release()).await;
        }
        let has_exit_status = matches!(report, Report::Exited { .. });
        let result = convert_report(config, report, output.get_excerpt());
        if !has_exit_status && let Err(failure) = &result {
            output.write_notice(&failure.error);
        }
        result
    }

    async fn check_command(&self, config: &config::CommandTarget) -> Result<(), Failure> {
        if config.checkout {
            let describe_error = |error| format!("`checkout = true` needs git, which cannot be started: {error}");
            check_git_installed().map_err(describe_error).map_err(Failure::refused)?;
        }
        self.find_user(config).await.map(drop)
    }
}

impl LocalCommandRunner {
    /// Without a `runtime`, it can check commands but cannot run them.
    pub fn new(secrets: Arc<Secrets>, working_directory: PathBuf, runtime: Option<Arc<CommandRuntime>>) -> Self {
        Self { secrets, working_directory, runtime }
    }

    async fn run_attempt(
        &self,
        runtime: &CommandRuntime,
        config: &config::CommandTarget,
        context: TargetContext<'_>,
        payload: &Payload,
        output: &mut OutputRecorder<'_>,
    ) -> Result<(Report, Option<Checkout>), Failure> {
        let user = self.find_user(config).await?;
        let mut environment = build_environment(config, payload, user.as_ref(), &self.secrets).await?;
        output.add_private_values(environment.secret_values);
        output.add_private_values(payload.callback_url.as_deref().map(|url| Arc::new(url.into())));
        let mut checkout = None;
        if config.checkout {
            let tree = checkout.insert(prepare_checkout(runtime, context, payload, user.as_ref(), output).await?);
            environment.variables.push((CHECKOUT_VARIABLE.into(), tree.get_path().into()));
        }

        let launch = Launch { environment: environment.variables, user };
        let run_prefix = compute_run_prefix(payload);
        let on_output = |bytes: &[u8]| output.write_output(bytes);
        let run =
            runtime.supervision.run_supervised(&config.argv, &self.working_directory, &launch, &run_prefix, on_output);
        Ok((run.await.unwrap_or_else(Report::from), checkout))
    }

    /// Only a server checks that it can switch to the user, so that anybody can run `headsync check`.
    async fn find_user(&self, config: &config::CommandTarget) -> Result<Option<User>, Failure> {
        let Some(name) = config.user.clone() else { return Ok(None) };
        let lookup = tokio::task::spawn_blocking(move || User::find_by_name(&name));
        let user = lookup.await.map_err(Failure::refused)?.map_err(Failure::refused)?;
        if let Some(runtime) = &self.runtime {
            runtime.check_user(&user).map_err(Failure::refused)?;
        }
        Ok(Some(user))
    }
}

fn convert_report(config: &config::CommandTarget, report: Report, output_excerpt: &str) -> Result<(), Failure> {
    match report {
        Report::Exited { wait_status, .. } => {
            let status = ExitStatus::from_raw(wait_status);
            if status.success() {
                return Ok(());
            }
            let separator = if output_excerpt.is_empty() { "" } else { ": " };
            Err(Failure::refused(format!("the command ended with {status}{separator}{output_excerpt}")))
        }
        Report::SpawnFailed { message, is_transient } => {
            Err(create_local_failure(format!("could not start {:?}: {message}", config.argv[0]), is_transient))
        }
        Report::SupervisorDied { wait_status } => Err(Failure::refused(format!(
            "the command was killed, because its supervisor process ended with {}",
            ExitStatus::from_raw(wait_status)
        ))),
    }
}

/// The same for commands that must never overlap: those of one site, repo, pull request and entity.
fn compute_run_prefix(payload: &Payload) -> String {
    let identity =
        [Variable::Site, Variable::RepoId, Variable::PullRequest, Variable::EntityKind, Variable::EntityKeys];
    let digest = Sha256::digest(identity.map(|variable| get_variable_value(payload, variable)).join("\0"));
    format!("{}-", hex::encode(&digest[..16]))
}
