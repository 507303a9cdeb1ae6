//! The values that every layer shares: ids, payloads, tasks and store keys. It performs no I/O.

mod build;
mod clock;
mod commit;
mod debounce_window;
mod event_id;
mod failure;
mod hold;
mod ids;
mod keyring;
pub mod keys;
mod metrics;
mod notification_id;
mod payload;
mod policy;
mod rollout_id;
mod sha;
mod stall;
mod store_error;
mod sweep_cycle;
mod task;
mod text;
mod time;
mod webhook;

/// Makes an `async fn` return a boxed future. Without it, every crate that awaits the function compiles it again,
/// with everything that it awaits.
pub use async_recursion::async_recursion as boxed_future;
pub use build::{BuildConclusion, BuildResult, Run, RunId, RunStatus};
pub use clock::{Clock, RandomSource, SystemClock, ThreadRandom};
pub use commit::{CommitAuthor, CommitSummary, PushDetails, RawPushDetails};
pub use debounce_window::DebounceWindow;
pub use event_id::EventId;
pub use failure::{Failure, FailureKind};
pub use hold::{CommandOrigin, Hold};
pub use ids::{
    GITHUB_SOURCE_NAME, InstallationId, ROOT_INSTALLATION, RepoId, SourceId, compute_repo_path_id, get_sweep_shard,
    is_root_installation, to_native_id,
};
pub use jiff::Timestamp;
pub use keyring::Keyring;
pub use keys::{Index, Key, KeyRange};
pub use metrics::{Counter, Gauge, Metrics, NoMetrics, QuotaSample, SourceErrorKind, SourceSample, TRAIL_LOG_TARGET};
pub use notification_id::NotificationId;
pub use payload::{ChangedIds, DeployReason, Entity, EntityAction, Payload, PayloadKind};
pub use policy::{Approval, Block, Gate, Release};
pub use rollout_id::RolloutId;
pub use sha::Sha;
pub use stall::{Stall, StallKind};
pub use store_error::StoreError;
pub use sweep_cycle::SweepCycle;
pub use task::{QueueMessage, Task};
pub use text::{MAX_TEXT_BYTES, compute_stable_hash, describe_root_cause, truncate_text};
pub use time::{CLOSED_PREVIEW_RETENTION, RECEIPT_RETENTION, format_relative_time, get_duration_between};
pub use webhook::{RefUpdate, WebhookEvent, WebhookRepoInfo, parse_form_payload};
