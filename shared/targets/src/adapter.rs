//! The production implementation of this crate's ports.

use std::sync::Arc;

use async_trait::async_trait;
use headsync_config::{
    self as config, CallConfig, Notification, NotificationDestination, Secret, Site, TemplateOrSecret,
};
use headsync_model::{Failure, Payload, Sha};
use headsync_secrets::Secrets;
use secrecy::ExposeSecret;

use crate::aws::{AwsServices, AwsTargetConfig};
use crate::command::{CommandRunner, CommandTarget};
use crate::eventbridge::{EventBridgeTarget, EventPublisher};
use crate::gitlab::GitLabTarget;
use crate::hook::HookTarget;
use crate::http::HttpTarget;
use crate::jenkins::JenkinsTarget;
use crate::probe::{PageProbe, ProbePage, fetch_page};
use crate::repository_dispatch::RepositoryDispatchTarget;
use crate::request::{OutboundRequest, OutboundResponse, RequestSender};
use crate::rule_secrets::RuleSecrets;
use crate::target::{Target, TargetFactory};
use crate::timeout::{QUERY_TIMEOUT, run_with_timeout};
use crate::web::{Signer, WebClient};
use crate::workflow::WorkflowTarget;

pub struct TargetAdapter {
    web: WebClient,
    secrets: Arc<Secrets>,
    aws: Arc<dyn AwsServices>,
    /// If `None`, a `command` target fails its check.
    command_runner: Option<Arc<dyn CommandRunner>>,
}

impl TargetAdapter {
    pub fn new(
        secrets: Arc<Secrets>,
        aws: Arc<dyn AwsServices>,
        command_runner: Option<Arc<dyn CommandRunner>>,
    ) -> reqwest::Result<Self> {
        let web = WebClient::new(Arc::clone(&secrets))?;
        Ok(Self { web, secrets, aws, command_runner })
    }

    /// Checks the probe URL of `site`, and runs [`Target::check_config`].
    pub async fn check_site(&self, site: &Site) -> Result<(), String> {
        if let Some(url) = site.get_confirmation().get_probe_url() {
            self.web.resolve_url(url, None).await.map_err(|failure| failure.error)?;
        }
        self.create_target(&site.target).check_config().await.map_err(|failure| failure.error)
    }

    /// Runs [`Target::check_builder`].
    pub async fn check_builder(&self, target: &config::Target) -> Result<(), String> {
        self.create_target(target).check_builder().await.map_err(|failure| failure.error)
    }

    /// Checks that each destination of `call` resolves to a URL.
    pub async fn check_call(&self, call: &CallConfig) -> Result<(), String> {
        for (name, url) in &call.destinations {
            let result = self.web.resolve_url(url, None).await;
            result.map_err(|failure| format!("the destination `{name}`: {}", failure.error))?;
        }
        Ok(())
    }

    /// Checks the URL and the signing secret of `notification`, or that its event bus exists.
    pub async fn check_notification(&self, notification: &Notification) -> Result<(), String> {
        let result = self.check_destination(&notification.destination).await;
        result.map_err(|error| format!("notification `{}`: {error}", notification.name))
    }

    async fn check_destination(&self, destination: &NotificationDestination) -> Result<(), String> {
        match destination {
            NotificationDestination::Http { url, secret, .. } => {
                if let Some(secret) = secret {
                    self.check_signing_secret(secret).await?;
                }
                self.web.resolve_url(url, None).await.map(drop)
            }
            NotificationDestination::EventBridge(target) => self.aws.verify_bus(&target.bus).await,
        }
        .map_err(|failure| failure.error)
    }

    pub async fn check_signing_secret(&self, secret: &Secret) -> Result<(), String> {
        let value = self.secrets.get(secret).await.map_err(|error| error.to_string())?;
        Signer::new(value.expose_secret()).map(drop)
    }
}

impl TargetFactory for TargetAdapter {
    fn create_target<'a>(&'a self, config: &'a config::Target) -> Box<dyn Target + 'a> {
        let (web, aws) = (&self.web, &*self.aws);
        let create_aws_target = |config| aws.create_target(config, &self.secrets);
        match config {
            config::Target::Http(config) => Box::new(HttpTarget { config, web, aws }),
            config::Target::Hook(config) => Box::new(HookTarget { config, web }),
            config::Target::Workflow(config) => Box::new(WorkflowTarget::new(config)),
            config::Target::RepositoryDispatch(config) => Box::new(RepositoryDispatchTarget::new(config)),
            config::Target::Gitlab(config) => Box::new(GitLabTarget { config, web }),
            config::Target::Jenkins(config) => Box::new(JenkinsTarget { config, web }),
            config::Target::Eventbridge(config) => Box::new(EventBridgeTarget { config, aws }),
            config::Target::Codebuild(config) => create_aws_target(AwsTargetConfig::CodeBuild(config)),
            config::Target::Codepipeline(config) => create_aws_target(AwsTargetConfig::CodePipeline(config)),
            config::Target::Amplify(config) => create_aws_target(AwsTargetConfig::Amplify(config)),
            config::Target::Stepfunctions(config) => create_aws_target(AwsTargetConfig::StepFunctions(config)),
            config::Target::Lambda(config) => create_aws_target(AwsTargetConfig::Lambda(config)),
            config::Target::Command(config) => {
                Box::new(CommandTarget { config, runner: self.command_runner.as_deref() })
            }
        }
    }
}

#[async_trait]
impl PageProbe for TargetAdapter {
    async fn probe_page(
        &self,
        url: &TemplateOrSecret,
        payload: &Payload,
        commits: &[Sha],
    ) -> Result<ProbePage, Failure> {
        let result = run_with_timeout(QUERY_TIMEOUT, fetch_page(&self.web, url, payload, commits)).await;
        result.map_err(|failure| Failure { error: format!("the probe failed: {}", failure.error), ..failure })
    }
}

#[async_trait]
impl RequestSender for TargetAdapter {
    async fn send_request(&self, request: OutboundRequest) -> Result<OutboundResponse, Failure> {
        run_with_timeout(request.timeout, self.web.send_outbound_request(request)).await
    }
}

#[async_trait]
impl EventPublisher for TargetAdapter {
    async fn publish_event(
        &self,
        target: &config::EventBridgeTarget,
        detail_type: &str,
        detail: String,
    ) -> Result<(), Failure> {
        run_with_timeout(target.timeout, self.aws.put_event(target, detail_type, detail)).await
    }
}

#[async_trait]
impl RuleSecrets for TargetAdapter {
    async fn get_variable(&self, name: &str) -> Result<Option<String>, Failure> {
        match self.secrets.get(&Secret::Env(name.into())).await {
            Ok(value) => Ok(Some(value.expose_secret().into())),
            Err(error) if error.is_unset() => Ok(None),
            Err(error) => Err(error.into_failure()),
        }
    }

    fn mask_secrets(&self, text: &str) -> String {
        self.secrets.mask(text)
    }
}
