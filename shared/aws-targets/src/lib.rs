//! The targets that call AWS, behind the port [`headsync_targets::AwsServices`].
//!
//! A service whose runs are polled implements `RunService`, and one that responds with the result implements
//! `InvocationService`. Each of the two traits has one wrapper, which makes it a [`headsync_targets::Target`].

mod adapter;
mod amplify;
mod codebuild;
mod codepipeline;
mod event_bus;
mod express;
mod failure;
mod grants;
mod invocation;
mod lambda;
mod regional_client;
mod run;
mod stepfunctions;

pub use adapter::AwsTargets;
pub use grants::Grants;
