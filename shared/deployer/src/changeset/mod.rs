//! Computes what changed for a site between two commits: whether any of its paths, and which entities.

mod backlog;
mod diff;
mod diff_reader;
mod error;
mod ledger;
mod plan_builder;
mod planner;
mod request;
mod sync_plan;
mod tree_walk;

pub use backlog::{Backlog, StepScheduler, StepSet, SyncAttempt, SyncProgress};
pub use diff::DiffState;
pub use error::PlanError;
pub use ledger::LedgerTip;
pub use planner::ChangesetPlanner;
pub use request::{Changeset, ChangesetRequest, PlanOutcome};
pub use sync_plan::{SyncPlan, SyncStep};
pub use tree_walk::TreeWalk;
