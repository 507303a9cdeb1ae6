//! The port for AWS, so that this crate depends on no AWS library.

use async_trait::async_trait;
use headsync_config::{self as config, Sigv4Service};
use headsync_model::Failure;
use headsync_secrets::Secrets;
use reqwest::Method;
use reqwest::header::HeaderMap;
use url::Url;

use crate::target::Target;

/// Each method reports throttling as a deferral.
#[async_trait]
pub trait AwsServices: Send + Sync {
    /// Fails unless `bus`, a name or an ARN, exists.
    async fn verify_bus(&self, bus: &str) -> Result<(), Failure>;

    /// Fails unless the bus has been verified recently, because EventBridge silently drops an event for a missing bus.
    async fn put_event(
        &self,
        target: &config::EventBridgeTarget,
        detail_type: &str,
        detail: String,
    ) -> Result<(), Failure>;

    /// Adds the SigV4 headers to `headers`.
    async fn sign_request(
        &self,
        service: Sigv4Service,
        method: &Method,
        url: &Url,
        headers: &mut HeaderMap,
        body: &[u8],
    ) -> Result<(), Failure>;

    /// The deferral after a signed request was throttled.
    fn create_throttling_failure(&self, failure: Failure) -> Failure;

    /// `secrets` masks the errors of the result.
    fn create_target<'a>(&'a self, config: AwsTargetConfig<'a>, secrets: &'a Secrets) -> Box<dyn Target + 'a>;
}

#[derive(Clone, Copy, Debug)]
pub enum AwsTargetConfig<'a> {
    CodeBuild(&'a config::CodeBuildTarget),
    CodePipeline(&'a config::CodePipelineTarget),
    Amplify(&'a config::AmplifyTarget),
    StepFunctions(&'a config::StepFunctionsTarget),
    Lambda(&'a config::LambdaTarget),
}
