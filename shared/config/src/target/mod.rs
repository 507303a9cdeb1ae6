//! A site's `target`.

mod arn;
mod aws;
mod ci;
mod command;
mod eventbridge;
mod http;
mod kind;
mod sigv4;

pub use arn::Arn;
pub use aws::{AmplifyTarget, CodeBuildTarget, CodePipelineTarget, LambdaTarget, StepFunctionsTarget};
pub use ci::{DispatchTarget, GitLabTarget, JenkinsTarget, WorkflowTarget};
pub use command::CommandTarget;
pub use eventbridge::EventBridgeTarget;
pub use http::{HookTarget, HttpTarget};
pub use kind::Target;
pub use sigv4::{Sigv4Host, Sigv4Service};
