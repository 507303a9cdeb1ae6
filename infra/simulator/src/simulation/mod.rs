//! The simulated services around the application. Start at [`Simulation`].
//!
//! Everything here needs a paused, single-threaded runtime, such as that of [`run_with_virtual_clock`].

mod config_text;
mod environment;
mod faults;
mod harness;
mod host;
mod keyring;
mod lambda;
mod mapping;
mod metrics;
mod model;
mod parameter_store;
mod process_factory;
mod queue;
mod quotas;
mod store;
mod targets;
mod usage;

pub use config_text::{APP_CONFIG, ENTITIES, HOOK_TARGET, JENKINS_TARGET, TOKEN_CONFIG, format_site, format_source};
pub use environment::{Environment, EnvironmentState};
pub use faults::{DisabledSafeguard, Faults};
pub use harness::{Simulation, run_with_virtual_clock};
pub use host::SimulatedHost;
pub use keyring::PlaintextKeyring;
pub use metrics::{MetricValues, RecordedMetrics};
pub use model::{
    DeployCall, Files, HostModel, InjectedError, LoggedWebhook, PageKind, RecordedComment, RecordedStatus, RepoModel,
    ScriptedResponse, SentRequest, TargetModel, Webhook, group_calls_by_rollout,
};
pub use quotas::{Quotas, RateLimiter};
pub use store::{MemoryStore, StoredBytes};
pub use targets::{BUILD_TIMEOUT, SimulatedTargets};
pub use usage::{LambdaFunction, Usage};
