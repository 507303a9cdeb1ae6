//! Verifies a run's invariants against what the git hosts and the targets recorded, and what operators are shown.

mod content;
mod convergence;
mod debounce;
mod deploy_list;
mod live_status;
mod notifications;
mod policy;
mod routing;
mod safety;
mod staleness;
mod violation;

pub use content::{check_entities_match, check_paths_match, check_preview_comments, check_previews_match};
pub use convergence::{
    ExpectedSite, check_convergence, check_no_dead_letters, check_no_foreign_deploys, check_no_foreign_statuses,
    check_no_pending_statuses, check_no_repo_activity,
};
pub use debounce::{AcknowledgedCall, AcknowledgedTrigger, check_debounced_calls, check_triggers_built};
pub use deploy_list::check_deploy_lists;
pub use live_status::{SiteSpec, check_live_rows};
pub use notifications::{NOTIFICATION_CONFIG, check_notifications};
pub use policy::{CheckRule, Coverage, CoverageMark, PolicyLog, PolicySpec, UPSTREAM_SITE, check_policy};
pub use routing::{RULES, check_routing};
pub use safety::{AcceptedCommand, check_concurrency_limit, check_protocol, check_safety, check_sequences};
pub use staleness::{Monitor, StaleSite, check_source_outage_reported};
pub use violation::{Invariant, Violation};
