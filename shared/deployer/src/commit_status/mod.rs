//! Publishes each deploy's state to the source, as a commit status or a Deployment, and each preview's as a
//! pull request comment.
//!
//! It has its own record and task, so a failure of the source never delays a deploy.

mod comment;
mod comment_call;
mod comment_state;
mod handler;
mod state;
mod store;
mod update;
mod write_rate;
mod writer;

pub use comment::{PreviewState, PreviewSummary, format_comment};
pub use handler::CommitStatusHandler;
pub use state::PendingStatuses;
pub use store::CommitStatusStore;
pub use update::{DeployState, StatusDestination, StatusUpdate};
pub use write_rate::WriteRateLimiter;
