//! The use cases of headsync. The Lambdas, `headsync serve` and the simulation all run this crate.
//!
//! A push takes this path:
//!
//! 1. [`Receiver`] appends the webhook to its repo's inbox, and enqueues the repo's task.
//! 2. [`Dispatcher`] passes that message to `headsync_deployer::repository`, which reads the branch's head
//!    and publishes it to the rollout of each site that follows the branch.
//! 3. [`Dispatcher`] passes each rollout's messages to `headsync_deployer::deployment`, which debounces,
//!    calls the target, retries, and waits for confirmation.
//! 4. `headsync_deployer::commit_status` reports the result to the source.
//!
//! [`Reconciliation`] replaces step 1 if a webhook is lost. The other services answer operators, and their
//! types are the admin API's JSON. [`App::new`] builds all of them from the [`Ports`].

mod access;
mod app;
mod archives;
mod audit;
mod batch;
mod block_text;
mod commands;
mod commit_resolver;
mod configuration;
mod credential_restore;
mod dead_letters;
mod deploy_plan;
mod deploys;
mod dispatcher;
mod events;
mod excerpt;
mod explanation;
#[cfg(test)]
mod format_tests;
mod gauges;
mod health;
mod installations;
mod logs;
mod notifications;
mod page;
mod page_budget;
mod purge;
mod receiver;
mod reconciliation;
mod record_page;
mod recovery;
mod site_status;
mod site_trigger;
mod status;
mod store_identity;
mod transfer;
mod windows;
mod write_probe;

pub use access::{
    AccessControl, AccessRule, AdminTokens, Authentication, CreatedToken, Credential, Denial, Principal, Resource,
    Role, SESSION_LIFETIME, Scope, ScopeRule, Sessions, TokenInfo, TokenRequest, TokenState, Tokens,
    compute_csrf_token, find_access_rule,
};
pub use app::{App, Ports, Targets};
pub use archives::{ArchiveError, Archives, VerifiedGrant};
pub use audit::{AuditEntry, AuditLog, AuditOutcome, Channel, StartedEntry};
pub use batch::{Batch, MessageHandler, handle_batch};
pub use block_text::describe_block;
pub use commands::{CommandFailure, CommandResults, SiteCommand, SiteCommands};
pub use configuration::{
    ApplyMode, ApplyRequest, ApplyResult, CapacityLimits, ConfigCandidate, ConfigChanges, ConfigPage, ConfigQueries,
    Configuration, ConfiguredSite, Host, SiteOrigin,
};
pub use credential_restore::revoke_restored_credentials;
pub use dead_letters::{DeadLetter, DeadLetterFilter, DeadLetterKind, DeadLetters, MAX_SELECTED_LETTERS, RetryResult};
pub use deploy_plan::{DeployPlan, DeployPlanner, PlannedChanges, PlannedRequest};
pub use deploys::{DEFAULT_DEPLOY_LIMIT, DeployDetails, DeployLog, DeployQueries};
pub use dispatcher::Dispatcher;
pub use events::Events;
pub use explanation::{Explainer, Explanation, Span, StructuredExplanation, SuggestedAction, parse_spans};
pub use gauges::Gauges;
pub use logs::{AttemptLog, LogQuery};
// The types of lower crates that appear in this crate's API.
pub use headsync_debouncer::{CallBody, CallRequest, MAX_WAIT, WindowState, WindowStatus};
pub use headsync_deployer::deployment::{
    ArchiveGrant, DeployAttempt, DeployCommand, DeployOutcome, HistoryEntry, HistoryEvent, RolloutSelector,
};
pub use headsync_deployer::reconciler::{SweepReport, SweepTrigger, TICK, is_sweep_overdue};
pub use headsync_deployer::repository::HealthSample;
pub use headsync_router::{DEFAULT_QUEUE, Delivery, EventDetails, EventState, EventStatus, QueueStatus, ReplayResult};
pub use headsync_source::{Archive, Change, Quota};
pub use headsync_storage::Error;
pub use installations::{InstallationQueries, InstallationStatus};
pub use notifications::{NotificationTestResult, NotificationTester};
pub use page::Page;
pub use purge::{PurgeResult, Purger};
pub use receiver::{DeliveryId, ReceiveOutcome, Receiver, TriggerTiming, WebhookContent};
pub use reconciliation::Reconciliation;
pub use recovery::Recovery;
pub use site_status::{SiteState, SiteStatus};
pub use status::{
    DEFAULT_HISTORY_LIMIT, Headline, PipelineStage, SiteCounts, SiteDetails, SourceHealth, StatusFilter,
    StatusOverview, StatusQueries, SweepHealth, SystemHealth, WorkerHealth,
};
pub use store_identity::{claim_store, find_original_store};
pub use transfer::{ExportBatch, Transfer};
pub use windows::{DebounceWindows, WindowDetails};
pub use write_probe::check_store_writable;
