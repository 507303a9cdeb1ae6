//! The `http` target: one configurable request for each deploy.

use async_trait::async_trait;
use headsync_config::{self as config, Escaping};
use headsync_model::{Failure, Payload};
use headsync_storage::Lease;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName};
use reqwest::{RequestBuilder, StatusCode};

use crate::aws::AwsServices;
use crate::context::TargetContext;
use crate::target::{DeployOutcome, Target};
use crate::web::{JSON_MEDIA_TYPE, WebClient, parse_header_value};

pub(crate) struct HttpTarget<'a> {
    pub config: &'a config::HttpTarget,
    pub web: &'a WebClient,
    pub aws: &'a dyn AwsServices,
}

impl HttpTarget<'_> {
    /// Without a `payload`, the request only validates the configuration.
    async fn build_request(&self, payload: Option<&Payload>) -> Result<RequestBuilder, Failure> {
        let Self { config, web, aws } = self;
        let body = match (payload, &config.body) {
            (Some(payload), Some(body)) => {
                body.render_payload(payload, config.get_body_escaping().map_err(Failure::refused)?)
            }
            (Some(payload), None) if config.sends_payload() => payload.to_json(),
            _ => String::new(),
        };
        let mut headers = HeaderMap::new();
        if !body.is_empty() {
            headers.insert(CONTENT_TYPE, JSON_MEDIA_TYPE);
        }
        for (name, value) in &config.headers {
            let value = parse_header_value(name, &web.resolve_text(value, payload, Escaping::Header).await?)?;
            headers.insert(HeaderName::try_from(name).map_err(Failure::refused)?, value);
        }

        let url = web.resolve_url(&config.url, payload).await?;
        let idempotency_key = payload.map_or("", |payload| &payload.id);
        let secrets: Vec<_> = config.iter_signing_secrets().collect();
        web.sign_request(&mut headers, idempotency_key, &secrets, body.as_bytes()).await?;
        if let Some(service) = config.sigv4.filter(|_| payload.is_some()) {
            aws.sign_request(service, &config.method, &url, &mut headers, body.as_bytes()).await?;
        }
        Ok(web.create_request(config.method.clone(), url).headers(headers).body(body))
    }

    async fn send_payload(&self, payload: &Payload) -> Result<DeployOutcome, Failure> {
        let request = self.build_request(Some(payload)).await?;
        let exchange = self.web.execute_request(request, Some(payload)).await?;
        if self.config.sigv4.is_some() && exchange.get_status() == StatusCode::TOO_MANY_REQUESTS {
            return Err(self.aws.create_throttling_failure(exchange.into_failure().await));
        }
        let response = exchange.require_success().await?;
        Ok(if response.status() == StatusCode::ACCEPTED { DeployOutcome::Triggered } else { DeployOutcome::Live })
    }
}

#[async_trait]
impl Target for HttpTarget<'_> {
    async fn start_deploy(
        &self,
        context: TargetContext<'_>,
        payload: &Payload,
        lease: Lease,
    ) -> Result<DeployOutcome, Failure> {
        context.run_attempt(lease, self.send_payload(payload)).await
    }

    async fn check_config(&self) -> Result<(), Failure> {
        self.build_request(None).await.map(drop)
    }
}
