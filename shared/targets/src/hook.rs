//! The `hook` target: a build hook of Netlify, Vercel, Cloudflare or Render.

use async_trait::async_trait;
use headsync_config as config;
use headsync_model::{Failure, Payload};
use headsync_storage::Lease;
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;

use crate::context::TargetContext;
use crate::target::{DeployOutcome, Target};
use crate::web::{JSON_MEDIA_TYPE, WebClient};

pub(crate) struct HookTarget<'a> {
    pub config: &'a config::HookTarget,
    pub web: &'a WebClient,
}

impl HookTarget<'_> {
    async fn trigger_build(&self) -> Result<DeployOutcome, Failure> {
        let url = self.web.resolve_url(&self.config.url, None).await?;
        // All four services accept an empty object. Netlify would pass any other body to the build.
        let request = self.web.create_request(Method::POST, url).header(CONTENT_TYPE, JSON_MEDIA_TYPE).body("{}");
        self.web.execute_request(request, None).await?.require_success().await?;
        Ok(DeployOutcome::Triggered)
    }
}

#[async_trait]
impl Target for HookTarget<'_> {
    async fn start_deploy(
        &self,
        context: TargetContext<'_>,
        _: &Payload,
        lease: Lease,
    ) -> Result<DeployOutcome, Failure> {
        context.run_attempt(lease, self.trigger_build()).await
    }

    async fn check_config(&self) -> Result<(), Failure> {
        self.web.resolve_url(&self.config.url, None).await.map(drop)
    }
}
