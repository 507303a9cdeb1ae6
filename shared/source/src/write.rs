//! Requests that change something in a repo.

use std::collections::BTreeMap;

use headsync_model::{Payload, Sha};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub enum WriteRequest {
    DispatchWorkflow {
        workflow: String,
        git_ref: String,
        inputs: BTreeMap<String, String>,
        /// Requests the run in the response. See [`crate::ServerVersion::returns_dispatched_run`].
        returns_run: bool,
    },
    DispatchEvent {
        event_type: String,
        payload: Box<Payload>,
    },
    CancelRun(u64),
    Deployment {
        sha: Sha,
        environment: String,
        /// The id by which [`crate::WorkflowApi::find_deployment`] finds the Deployment again.
        deploy: String,
        is_transient: bool,
    },
    DeploymentStatus {
        deployment: u64,
        status: StatusReport,
    },
}

/// The workflow run or the Deployment that a write created.
#[derive(Clone, Debug, PartialEq)]
pub struct CreatedResource {
    pub id: u64,
    pub url: Option<String>,
}

/// The content of a commit status or a Deployment status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StatusReport {
    #[serde(rename = "outcome")]
    pub state: StatusState,
    pub description: String,
    pub build_url: Option<String>,
    pub site_url: Option<String>,
}

impl StatusReport {
    /// What a commit status links to: the site after a success, and otherwise the build.
    pub fn get_target_url(&self) -> Option<&str> {
        let site_url = self.site_url.as_deref().filter(|_| self.state == StatusState::Success);
        site_url.or(self.build_url.as_deref())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StatusState {
    Pending,
    Success,
    Failure,
    Superseded,
}
