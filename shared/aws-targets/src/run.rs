//! A target that starts a run, polls it, and checks which commit it built.

use std::time::Duration;

use async_trait::async_trait;
use headsync_aws_api::AwsError;
use headsync_model::{BuildConclusion, BuildResult, Failure, Payload, PayloadKind, Run, RunId, RunStatus};
use headsync_secrets::Secrets;
use headsync_source::{Api, Head};
use headsync_storage::Lease;
use headsync_targets::{
    DeployOutcome, QUERY_TIMEOUT, RunQuery, Target, TargetContext, format_error_text, run_with_timeout,
};
use url::Url;

use crate::failure::{convert_error, mask_failure};

/// For one request with an idempotency token, which is repeated if its response is lost.
pub(crate) const START_TIMEOUT: Duration = Duration::from_secs(9);

/// The number of runs that one deploy id can start.
const MAX_TOKEN_COUNT: u32 = 20;

/// Leaves room for an index within the 80 characters of an execution's name.
const MAX_TOKEN_PREFIX_LENGTH: usize = 72;

#[async_trait]
pub(crate) trait RunService: Send + Sync {
    /// `token` has at most 80 letters, digits and hyphens.
    async fn start_run(&self, payload: &Payload, token: &str) -> Result<StartedRun, Failure>;

    /// `None` if the service has no such run.
    async fn get_run_state(&self, id: &str) -> Result<Option<RunState>, AwsError>;

    async fn stop_run(&self, id: &str) -> Result<(), AwsError>;

    /// See [`Target::check_builder`].
    async fn check_resource(&self) -> Result<(), Failure>;

    /// Whether the service fetches the commit itself. If not, the run receives the commit's id and is trusted.
    fn fetches_source(&self) -> bool;
}

pub(crate) struct StartedRun {
    /// Contains no space.
    pub id: String,
    pub url: Option<Url>,
    /// The token may have selected an earlier run that has ended.
    pub may_have_ended: bool,
}

pub(crate) enum RunState {
    Running,
    /// `revisions` has what the service reports to have fetched, for each source.
    Succeeded {
        revisions: Vec<String>,
    },
    /// The text starts with the service's name for the result.
    Failed(String),
}

pub(crate) struct RunTarget<'a, S> {
    pub service: S,
    pub secrets: &'a Secrets,
}

#[async_trait]
impl<S: RunService> Target for RunTarget<'_, S> {
    async fn start_deploy(
        &self,
        context: TargetContext<'_>,
        payload: &Payload,
        lease: Lease,
    ) -> Result<DeployOutcome, Failure> {
        let result = context.run_attempt(lease, self.start_or_resume_run(payload)).await;
        let run = result.map_err(|failure| mask_failure(failure, self.secrets, Some(payload)))?;
        // The run id includes the commit to verify, because the poll of an orphaned run has no payload.
        let is_verified = self.service.fetches_source() && payload.kind != PayloadKind::Teardown;
        let id = if is_verified { format!("{} {}", run.id, payload.sha) } else { run.id };
        Ok(DeployOutcome::Started(Run { id: RunId::new(id), url: run.url.map(String::from) }))
    }

    async fn get_run_status(&self, context: TargetContext<'_>, run: &RunQuery) -> Result<RunStatus, Failure> {
        run_with_timeout(QUERY_TIMEOUT, self.poll_run(context, run)).await
    }

    async fn cancel_run(&self, _: TargetContext<'_>, run: &RunQuery) -> Result<(), Failure> {
        let (id, _) = parse_run_id(&run.id);
        run_with_timeout(QUERY_TIMEOUT, async { self.service.stop_run(id).await.map_err(convert_error) }).await
    }

    async fn check_builder(&self) -> Result<(), Failure> {
        run_with_timeout(QUERY_TIMEOUT, self.service.check_resource()).await
    }
}

impl<S: RunService> RunTarget<'_, S> {
    /// A deploy keeps its id if its confirmation times out, and the service would then return the failed run forever.
    /// So each failed run selects the next token, and every repeated request arrives at the same run.
    async fn start_or_resume_run(&self, payload: &Payload) -> Result<StartedRun, Failure> {
        for index in 0..MAX_TOKEN_COUNT {
            let run = self.service.start_run(payload, &format_token(&payload.id, index)).await?;
            // If the state cannot be read, the first poll reports it.
            if !run.may_have_ended
                || !matches!(self.service.get_run_state(&run.id).await, Ok(Some(RunState::Failed(_))))
            {
                return Ok(run);
            }
        }
        Err(Failure::permanent(format!("{MAX_TOKEN_COUNT} runs of this deploy have failed; run `headsync redeploy`")))
    }

    async fn poll_run(&self, context: TargetContext<'_>, run: &RunQuery) -> Result<RunStatus, Failure> {
        let (id, expected_commit) = parse_run_id(&run.id);
        let revisions = match self.service.get_run_state(id).await.map_err(convert_error)? {
            None => return Ok(RunStatus::Missing),
            Some(RunState::Running) => return Ok(RunStatus::Running),
            Some(RunState::Failed(cause)) => {
                let message = format!("its run ended as {cause}");
                return Ok(create_failed_status(format_error_text(self.secrets, None, &message), false));
            }
            Some(RunState::Succeeded { revisions }) => revisions,
        };
        let success = RunStatus::Finished(BuildResult::from_run_conclusion("success", None));
        let Some(commit) = expected_commit.filter(|commit| !revisions.iter().any(|revision| revision == commit)) else {
            return Ok(success);
        };
        Ok(match (context.site.target.builds_exact_commit(), revisions.is_empty()) {
            (true, false) => {
                let message = format!("its run built {} instead of {commit}", revisions.join(", "));
                create_failed_status(format_error_text(self.secrets, None, &message), true)
            }
            (false, true) if is_still_head(context, run).await? => success,
            _ => RunStatus::Unconfirmed,
        })
    }
}

/// A build of the branch's head has built the deploy's commit if the branch has not moved since.
async fn is_still_head(context: TargetContext<'_>, run: &RunQuery) -> Result<bool, Failure> {
    let Some(payload) = &run.payload else { return Ok(false) };
    let branch = get_branch_name(payload);
    let read_head = async {
        let (mut client, repo) = context.clients.open_client().await?;
        client.call(Api::Rest, |source, auth| source.get_head(auth, &repo.name, branch, Some(&payload.sha))).await
    };
    let head = read_head.await.map_err(|error| context.convert_api_error(error))?;
    Ok(head == Some(Head::At(payload.sha.clone())))
}

pub(crate) fn get_branch_name(payload: &Payload) -> &str {
    payload.git_ref.strip_prefix("refs/heads/").unwrap_or(&payload.git_ref)
}

fn create_failed_status(message: String, is_permanent: bool) -> RunStatus {
    let conclusion = BuildConclusion::Failure;
    RunStatus::Finished(BuildResult { conclusion, url: None, message: Some(message), is_permanent })
}

/// Returns the service's id of the run, and the commit that it must have fetched.
fn parse_run_id(id: &RunId) -> (&str, Option<&str>) {
    id.as_str().split_once(' ').map_or((id.as_str(), None), |(id, commit)| (id, Some(commit)))
}

/// Keeps the end of a long `deploy_id`, which has its random part.
pub(crate) fn format_token(deploy_id: &str, index: u32) -> String {
    let bytes = &deploy_id.as_bytes()[deploy_id.len().saturating_sub(MAX_TOKEN_PREFIX_LENGTH)..];
    let prefix: String =
        bytes.iter().map(|byte| if byte.is_ascii_alphanumeric() { char::from(*byte) } else { '-' }).collect();
    if index == 0 { prefix } else { format!("{prefix}-r{index}") }
}
