//! Brings each site to its desired commit: debounce, call, retry and confirm.
//!
//! - `state` has the [`Rollout`] record and its parts.
//! - `transitions` has the pure functions that change a rollout.
//! - `store` reads and writes rollouts. It needs no source and no target, so the receiver can use it.
//! - `deploy_list` derives deploys from a rollout's history.
//! - `handler` performs the I/O that the transitions ask for.
//!
//! A push enters at `transitions::head_update`, which opens a debounce window. When the window
//! fires, [`DeploymentHandler::handle_message`] performs the step that `transitions::step` chooses.
//! Nothing here sleeps: each wait is a timer message.

mod archive_grant;
mod deploy_list;
mod handler;
mod state;
mod store;
mod transitions;

pub use archive_grant::ArchiveGrant;
pub use deploy_list::{DeployAttempt, DeployOutcome, RecordedDeploy};
pub use handler::deployment_handler::DeploymentHandler;
pub use handler::ports::DeploymentPorts;
pub use state::content::SyncCounts;
pub use state::deploy::Deploy;
pub use state::deploy_annotation::DeployCommand;
pub use state::history::{History, HistoryEntry, HistoryEvent};
pub use state::phase::RolloutPhase;
pub use state::rollout::Rollout;
pub use state::superseded_failures::SupersededFailures;
pub use store::directory::DirectoryEntry;
pub use store::history_queries::{HistoryQueries, HistorySlice};
pub use store::repo_names::RepoNameIndex;
pub use store::rollout_store::{DeadLetterRetry, RolloutStore};
pub use store::selector::RolloutSelector;
pub use store::sequence_floor::PreviewSequenceFloor;
pub use transitions::command::{RolloutCommand, create_replacement_rollout};
pub use transitions::reconfigure::project_rollout;
pub use transitions::rollback::find_rollback_commit_in_history;
pub use transitions::succession::find_predecessor;
