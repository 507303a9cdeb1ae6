//! Makes one attempt at one target. The deployer decides when, and how often.
//!
//! Each kind of target is one implementation of [`Target`]. [`TargetAdapter`] selects the kind, and
//! also implements the other outbound ports: [`PageProbe`], [`RequestSender`], [`EventPublisher`] and [`RuleSecrets`].

mod adapter;
mod aws;
mod command;
mod context;
mod eventbridge;
mod gitlab;
mod hook;
mod http;
mod jenkins;
mod probe;
mod repository_dispatch;
mod request;
mod rule_secrets;
mod target;
mod timeout;
mod web;
mod workflow;

pub use adapter::TargetAdapter;
pub use aws::{AwsServices, AwsTargetConfig};
pub use command::{CommandLogs, CommandRunner, LogChunk, LogCursor, LogKey};
pub use context::{InstallationClientProvider, TargetContext};
pub use eventbridge::EventPublisher;
pub use probe::{PageProbe, ProbePage};
pub use repository_dispatch::RepositoryDispatchTarget;
pub use request::{Destination, OutboundRequest, OutboundResponse, RequestSender};
pub use rule_secrets::RuleSecrets;
pub use target::{DeployOutcome, RunQuery, Target, TargetFactory};
pub use timeout::{QUERY_TIMEOUT, run_with_timeout};
pub use web::format_error_text;
pub use workflow::WorkflowTarget;
pub use workflow::remove_site_from_lock;
