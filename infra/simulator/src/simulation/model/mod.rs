//! The true state of the simulated git hosts and targets. It has no latency and no faults.

pub(super) mod actions;
pub(super) mod checks;
pub(super) mod commits;
pub(super) mod host;
pub(super) mod push_log;
pub(super) mod targets;

pub use commits::Files;
pub use host::{HostModel, InjectedError, LoggedWebhook, RecordedComment, RecordedStatus, RepoModel, Webhook};
pub use targets::{DeployCall, PageKind, ScriptedResponse, SentRequest, TargetModel, group_calls_by_rollout};
