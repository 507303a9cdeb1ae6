//! The implementation of the port.

use async_trait::async_trait;
use headsync_aws_api::{AwsClient, SigningScope};
use headsync_config::{EventBridgeTarget, Sigv4Host, Sigv4Service, is_loopback_url};
use headsync_model::Failure;
use headsync_secrets::Secrets;
use headsync_targets::{AwsServices, AwsTargetConfig, Target};
use http::{HeaderMap, Method};
use url::Url;

use crate::amplify::Amplify;
use crate::codebuild::CodeBuild;
use crate::codepipeline::CodePipeline;
use crate::event_bus::EventBusClient;
use crate::express::ExpressWorkflow;
use crate::failure::{convert_error, create_throttling_failure};
use crate::invocation::InvocationTarget;
use crate::lambda::Lambda;
use crate::regional_client::RegionalClient;
use crate::run::RunTarget;
use crate::stepfunctions::StandardWorkflow;

pub struct AwsTargets {
    client: AwsClient,
    event_buses: EventBusClient,
}

impl AwsTargets {
    pub fn new(client: AwsClient) -> Self {
        Self { event_buses: EventBusClient::new(client.clone()), client }
    }

    /// Any other local process could replay the signature to AWS.
    async fn check_is_emulator(&self, url: &Url) -> Result<(), Failure> {
        let endpoint = self.client.get_config().await.endpoint_url().and_then(|endpoint| Url::parse(endpoint).ok());
        let port = url.port_or_known_default();
        if endpoint.is_some_and(|endpoint| is_loopback_url(&endpoint) && endpoint.port_or_known_default() == port) {
            return Ok(());
        }
        Err(Failure::refused("with `sigv4`, a loopback `url` must be the emulator that AWS_ENDPOINT_URL names"))
    }
}

#[async_trait]
impl AwsServices for AwsTargets {
    async fn verify_bus(&self, bus: &str) -> Result<(), Failure> {
        self.event_buses.verify_bus(bus).await
    }

    async fn put_event(&self, target: &EventBridgeTarget, detail_type: &str, detail: String) -> Result<(), Failure> {
        self.event_buses.put_event(target, detail_type, detail).await
    }

    async fn sign_request(
        &self,
        service: Sigv4Service,
        method: &Method,
        url: &Url,
        headers: &mut HeaderMap,
        body: &[u8],
    ) -> Result<(), Failure> {
        let region = match service.parse_host(url).map_err(Failure::permanent)? {
            Sigv4Host::Aws { region, .. } => Some(region),
            Sigv4Host::Loopback => self.check_is_emulator(url).await.map(|()| None)?,
        };
        let scope = SigningScope { service: service.get_signing_name(), region };
        self.client.sign(&scope, method, url, headers, body).await.map_err(convert_error)
    }

    fn create_throttling_failure(&self, failure: Failure) -> Failure {
        create_throttling_failure("TooManyRequests".into(), failure.error)
    }

    fn create_target<'a>(&'a self, config: AwsTargetConfig<'a>, secrets: &'a Secrets) -> Box<dyn Target + 'a> {
        let create_client = |region| RegionalClient { client: &self.client, region };
        match config {
            AwsTargetConfig::CodeBuild(config) => {
                let client = create_client(config.region.as_deref());
                Box::new(RunTarget { service: CodeBuild { config, client }, secrets })
            }
            AwsTargetConfig::CodePipeline(config) => {
                let client = create_client(config.region.as_deref());
                Box::new(RunTarget { service: CodePipeline { config, client }, secrets })
            }
            AwsTargetConfig::Amplify(config) => {
                let client = create_client(config.region.as_deref());
                Box::new(RunTarget { service: Amplify { config, client }, secrets })
            }
            AwsTargetConfig::StepFunctions(config) => {
                let client = create_client(config.get_region());
                if config.express {
                    Box::new(InvocationTarget { service: ExpressWorkflow { config, client }, secrets })
                } else {
                    Box::new(RunTarget { service: StandardWorkflow { config, client }, secrets })
                }
            }
            AwsTargetConfig::Lambda(config) => {
                let client = create_client(config.get_region());
                Box::new(InvocationTarget { service: Lambda { config, client }, secrets })
            }
        }
    }
}
