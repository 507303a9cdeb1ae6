//! Reads the output of a site's command, and the link to its builder's run.

use headsync_config::Site;
use headsync_deployer::deployment::RolloutSelector;
use headsync_model::{boxed_future, to_native_id};
use headsync_storage::Error;
use headsync_targets::{CommandLogs, LogChunk, LogCursor, LogKey};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::status::StatusQueries;

#[derive(Clone, Copy, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LogQuery {
    /// The `attempt` of an earlier response. Defaults to a site's latest attempt, or to a deploy's first.
    pub attempt: Option<u64>,
    /// The `next_offset` of the previous response. It needs `attempt`.
    pub offset: Option<u64>,
}

impl LogQuery {
    pub(crate) fn to_cursor(self) -> Result<Option<LogCursor>, Error> {
        if self.offset.is_some() && self.attempt.is_none() {
            return Err(Error::InvalidRequest("`offset` needs `attempt`".into()));
        }
        Ok(self.attempt.map(|attempt| LogCursor { attempt, offset: self.offset.unwrap_or(0) }))
    }
}

/// A part of the output of one attempt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AttemptLog {
    /// The kind of the site's target.
    pub target: String,
    /// The attempt's id. Null if there is no log, as for every target that is not a command.
    pub attempt: Option<u64>,
    /// Standard output and standard error. Secrets are masked, but control characters are not escaped.
    pub output: String,
    /// The `offset` at which the output continues.
    pub next_offset: u64,
    /// Whether more output may be available at once.
    pub has_more: bool,
    /// Whether the attempt is still running.
    pub running: bool,
    /// The link that the builder reported for its latest run.
    pub url: Option<String>,
}

impl AttemptLog {
    pub(crate) fn new(site: &Site, build_url: Option<&str>, chunk: Option<LogChunk>) -> Self {
        let log =
            Self { target: site.target.get_kind_name().into(), url: build_url.map(str::to_owned), ..Self::default() };
        let Some(chunk) = chunk else { return log };
        Self {
            attempt: Some(chunk.next.attempt),
            output: chunk.text,
            next_offset: chunk.next.offset,
            has_more: chunk.has_more,
            running: chunk.is_running,
            ..log
        }
    }
}

pub(crate) fn read_chunk(
    logs: Option<&dyn CommandLogs>,
    key: &LogKey,
    cursor: Option<LogCursor>,
) -> Result<Option<LogChunk>, Error> {
    let chunk = logs.map_or(Ok(None), |logs| logs.read_log(key, cursor));
    chunk.map_err(|error| Error::NotFound(format!("the log of `{}` is unreadable: {error}", key.site)))
}

impl StatusQueries {
    /// `logs` is `None` on a host that runs no commands.
    #[boxed_future]
    pub async fn get_log(
        &self,
        site_name: &str,
        selector: &RolloutSelector,
        query: LogQuery,
        logs: Option<&dyn CommandLogs>,
    ) -> Result<AttemptLog, Error> {
        let cursor = query.to_cursor()?;
        let config = self.health.config_store.get_current().await?;
        // The log of a preview outlives its rollout. The production rollout then identifies the repo.
        let ((site, stored), missing_preview) = match self.rollouts.find_rollout(&config, site_name, selector).await {
            Err(error @ Error::NotFound(_)) if selector.pr.is_some() => {
                let production = RolloutSelector { repo: selector.repo.clone(), pr: None };
                let (site, stored) = self.rollouts.find_rollout_record(&config, site_name, &production).await?;
                ((site.for_previews(), stored), Some(error))
            }
            result => (result?, None),
        };
        let repo_id = to_native_id(stored.record.get_id().repo);
        let key = LogKey { site: site.name.clone(), repo_id, pull_request: selector.pr };
        let chunk = read_chunk(logs.filter(|_| site.target.is_command()), &key, cursor)?;
        let build_url = stored.record.get_build_url().filter(|_| missing_preview.is_none());
        match (chunk, missing_preview, query.attempt) {
            (None, Some(error), _) => Err(error),
            (None, None, Some(attempt)) => {
                Err(Error::NotFound(format!("`{site_name}` has no log of attempt {attempt}")))
            }
            (chunk, ..) => Ok(AttemptLog::new(site, build_url, chunk)),
        }
    }
}
