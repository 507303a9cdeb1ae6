//! `headsync.toml`: its model, its parser and its checks.
//!
//! Each type rejects invalid input while it is deserialized, so a constructed value is valid and an
//! error can name its line. This crate reads no files and no secret values.

mod call;
mod config;
mod confirm;
mod document;
mod duration;
mod entity;
mod error;
mod extended_glob;
mod freeze;
mod github;
mod glob;
mod http_url;
mod inbound;
mod keywords;
mod limit;
mod lint;
mod metadata;
mod name;
mod notification;
mod outbound;
mod path_filter;
mod preview;
mod reconcile;
mod repo;
mod report;
mod requirement_checks;
mod requirements;
mod retry;
mod router;
mod secret;
mod site;
mod site_checks;
mod sites;
mod size;
mod source;
mod source_kind;
mod sources;
mod tag;
mod target;
mod template;
mod text_list;
mod variable;
mod version;

pub use call::CallConfig;
pub use config::{Admin, Config};
pub use confirm::ConfirmationMethod;
pub use entity::{EntityRule, EntityRules};
pub use error::ConfigError;
pub use freeze::FreezeWindow;
pub use github::{Credentials, GitHub};
pub use glob::Glob;
pub use http_url::{check_url, is_loopback_url, is_secure_url, join_url_path, parse_http_url};
pub use inbound::{Inbound, ProxyHeader};
pub use keywords::parse_toml;
pub use limit::{Limit, Rate};
pub use name::is_valid_ref_name;
pub use notification::{
    MAX_NOTIFICATIONS, Notification, NotificationDestination, NotificationFormat, NotificationType,
};
pub use outbound::Outbound;
pub use path_filter::{PathFilter, PathPattern};
pub use reconcile::{Reconcile, SweepStrategy};
pub use repo::RepoSpec;
pub use report::{Report, ReportKind};
pub use requirement_checks::RequirementError;
pub use requirements::{OWN_STATUS_PREFIX, RequiredChecks, Requirements};
pub use retry::RetryPolicy;
pub use router::RouterConfig;
pub use secret::{Audience, ManagedSecret, Secret, TemplateOrSecret};
pub use site::{FirstSight, Site};
pub use sites::Sites;
pub use size::MAX_CONFIG_BYTES;
pub use source::SourceConfig;
pub use source_kind::{Capabilities, SourceKind};
pub use sources::Sources;
pub use tag::{TagSelector, TagVersion};
pub use target::{
    AmplifyTarget, Arn, CodeBuildTarget, CodePipelineTarget, CommandTarget, DispatchTarget, EventBridgeTarget,
    GitLabTarget, HookTarget, HttpTarget, JenkinsTarget, LambdaTarget, Sigv4Host, Sigv4Service, StepFunctionsTarget,
    Target, WorkflowTarget,
};
pub use template::{Escaping, Template};
pub use variable::{Variable, get_variable_value};
