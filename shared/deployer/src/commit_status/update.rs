//! One status of one deploy, and where it is published.

use headsync_config::{Escaping, Report, ReportKind, Variable};
use headsync_model::{Payload, Sha};
use headsync_source::{StatusReport, StatusState};
use serde::{Deserialize, Serialize};

use crate::link::sanitize_link;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeployState {
    Pending,
    Live,
    Triggered,
    Failed,
    /// A hold or an unreachable branch has suspended the retries.
    Stopped,
    Superseded,
}

/// Fixed when the deploy starts, so that its final status replaces its pending one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StatusDestination {
    pub(super) form: ReportKind,
    /// The status context, or the Deployment's environment.
    pub(super) name: String,
    #[serde(rename = "deploy")]
    pub(super) deploy_id: String,
    pub(super) sha: Sha,
    pub(super) is_preview: bool,
    site_url: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StatusUpdate {
    /// The update's position in the rollout's history, which orders and deduplicates updates.
    #[serde(rename = "number")]
    pub(super) history_index: u64,
    #[serde(rename = "to")]
    pub(super) destination: StatusDestination,
    pub(super) status: StatusReport,
}

impl StatusDestination {
    pub fn new(report: &Report, payload: &Payload) -> Self {
        let preview_suffix = payload.pull_request.map(|number| format!("/pr-{number}")).unwrap_or_default();
        let name = match (&report.name, report.kind) {
            (None, ReportKind::Status) => format!("headsync/{}{preview_suffix}", payload.site),
            (None, _) => format!("{}{preview_suffix}", payload.site),
            // A preview must not appear as deployed to production's environment.
            (Some(name), ReportKind::Deployment) if !name.uses_variable(Variable::PullRequest) => {
                name.render_payload(payload, Escaping::Text) + &preview_suffix
            }
            (Some(name), _) => name.render_payload(payload, Escaping::Text),
        };
        Self {
            form: report.kind,
            name,
            deploy_id: payload.id.clone(),
            sha: payload.sha.clone(),
            is_preview: payload.pull_request.is_some(),
            site_url: report.url.as_ref().and_then(|url| sanitize_link(&url.render_payload(payload, Escaping::Url))),
        }
    }

    /// The update contains no error text, because a commit's status can be public.
    pub fn build_update(&self, history_index: u64, state: DeployState, build_url: Option<String>) -> StatusUpdate {
        let (state, description) = match state {
            DeployState::Pending => (StatusState::Pending, "Deploying"),
            DeployState::Live => (StatusState::Success, "Live"),
            DeployState::Triggered => (StatusState::Success, "Handed to the builder"),
            DeployState::Failed => (StatusState::Failure, "The deploy failed"),
            DeployState::Stopped => (StatusState::Superseded, "Stopped before it went live"),
            DeployState::Superseded => (StatusState::Superseded, "Superseded before it went live"),
        };
        let status =
            StatusReport { state, description: description.into(), build_url, site_url: self.site_url.clone() };
        StatusUpdate { history_index, destination: self.clone(), status }
    }
}
