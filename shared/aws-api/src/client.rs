//! Signs and sends requests, with a few quick retries.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::TlsContext;
use aws_smithy_runtime_api::client::http::HttpConnector;
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::byte_stream::ByteStream;
use headsync_model::describe_root_cause;
use http::{HeaderMap, HeaderValue, Method};
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use url::Url;

use crate::config::{AwsOptions, TLS_PROVIDER, load_config, load_lambda_config, load_root_bundle};
use crate::credentials::CredentialCache;
use crate::endpoint::resolve_endpoint;
use crate::error::AwsError;
use crate::request::AwsRequest;
use crate::response::AwsResponse;
use crate::signing::{Signer, SigningScope};

const FIRST_RETRY_DELAY: Duration = Duration::from_millis(200);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(2);

/// Lazy, so that a process which uses nothing of AWS never searches for credentials. Clones share their state.
#[derive(Clone, Default)]
pub struct AwsClient(Arc<ClientState>);

#[derive(Default)]
struct ClientState {
    options: AwsOptions,
    config: OnceCell<SdkConfig>,
    credentials: CredentialCache,
    tls_context: TlsContext,
    connector: OnceLock<Connector>,
}

impl AwsClient {
    pub fn with_options(options: AwsOptions) -> Self {
        Self(Arc::new(ClientState { options, ..ClientState::default() }))
    }

    pub async fn for_lambda() -> Self {
        let config = load_lambda_config().await.into();
        let tls_context = load_root_bundle().unwrap_or_default();
        Self(Arc::new(ClientState { config, tls_context, ..ClientState::default() }))
    }

    pub fn from_config(config: SdkConfig) -> Self {
        Self(Arc::new(ClientState { config: config.into(), ..ClientState::default() }))
    }

    pub async fn get_config(&self) -> &SdkConfig {
        self.0.config.get_or_init(|| Box::pin(load_config(&self.0.options))).await
    }

    pub async fn get_region(&self) -> Result<&str, AwsError> {
        self.get_config().await.region().map(AsRef::as_ref).ok_or(AwsError::Region)
    }

    pub async fn get_credentials(&self) -> Result<Credentials, AwsError> {
        self.0.credentials.get_credentials(self.get_config().await).await
    }

    /// Adds the headers of a signature to `headers`.
    pub async fn sign(
        &self,
        scope: &SigningScope<'_>,
        method: &Method,
        url: &Url,
        headers: &mut HeaderMap,
        body: &[u8],
    ) -> Result<(), AwsError> {
        let region = self.resolve_region(scope.region).await?;
        let signer = Signer { credentials: self.get_credentials().await?, service: scope.service, region };
        signer.add_signature(method, url, headers, body).map_err(to_request_error)
    }

    pub async fn call<T: DeserializeOwned>(&self, request: AwsRequest) -> Result<T, AwsError> {
        self.send(request).await?.parse_json()
    }

    /// A response whose status is not 2xx is an error.
    pub async fn send(&self, request: AwsRequest) -> Result<AwsResponse, AwsError> {
        let is_retryable =
            |error: &AwsError| error.is_transient() && (request.is_idempotent || !error.is_outcome_unknown());
        let mut max_delay = FIRST_RETRY_DELAY;
        for _ in 1..request.max_attempts {
            match self.send_once(&request).await {
                Err(error) if is_retryable(&error) => tokio::time::sleep(max_delay.mul_f32(fastrand::f32())).await,
                result => return result,
            }
            max_delay = MAX_RETRY_DELAY.min(max_delay * 2);
        }
        self.send_once(&request).await
    }

    async fn send_once(&self, request: &AwsRequest) -> Result<AwsResponse, AwsError> {
        let http_request = self.build_http_request(request).await?;
        let result = tokio::time::timeout(request.timeout, self.execute_request(http_request)).await;
        let response = result.map_err(|_| AwsError::NoResponse(format!("timed out after {:?}", request.timeout)))??;
        if response.status.is_success() { Ok(response) } else { Err(response.to_error()) }
    }

    async fn build_http_request(&self, request: &AwsRequest) -> Result<HttpRequest, AwsError> {
        let region = self.resolve_region(request.region.as_deref()).await?;
        let endpoint = resolve_endpoint(self.get_config().await, request.service, region);
        let url = format!("{}{}", endpoint.trim_end_matches('/'), request.path_and_query);
        let url = Url::parse(&url).map_err(to_request_error)?;

        let mut headers = HeaderMap::new();
        for (name, value) in &request.headers {
            headers.insert(*name, HeaderValue::try_from(value).map_err(to_request_error)?);
        }
        if request.method != Method::GET {
            headers.insert(http::header::CONTENT_LENGTH, request.body.len().into());
        }
        let scope = SigningScope { service: request.service.signing_name, region: Some(region) };
        self.sign(&scope, &request.method, &url, &mut headers, &request.body).await?;

        let builder = http::Request::builder().method(&request.method).uri(url.as_str());
        let mut http_request = builder.body(SdkBody::from(request.body.clone())).map_err(to_request_error)?;
        *http_request.headers_mut() = headers;
        http_request.try_into().map_err(to_request_error)
    }

    async fn execute_request(&self, request: HttpRequest) -> Result<AwsResponse, AwsError> {
        let create_connector = || {
            let builder = Connector::builder().proxy_config(ProxyConfig::from_env());
            builder.tls_provider(TLS_PROVIDER).tls_context(self.0.tls_context.clone()).build()
        };
        let connector = self.0.connector.get_or_init(create_connector);
        let response = connector.call(request).await.map_err(|error| convert_connector_error(&error))?;
        let response = response.try_into_http1x().map_err(|error| AwsError::InvalidResponse(error.to_string()))?;
        let (head, body) = response.into_parts();
        let body = ByteStream::new(body).collect().await;
        let body = body.map_err(|error| AwsError::NoResponse(describe_root_cause(&error)))?.into_bytes();
        Ok(AwsResponse { status: head.status, headers: head.headers, body })
    }

    /// The result becomes part of a host name, so it must be a single DNS label.
    async fn resolve_region<'a>(&'a self, region: Option<&'a str>) -> Result<&'a str, AwsError> {
        let region = if let Some(region) = region { region } else { self.get_region().await? };
        if region.is_empty() || !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(AwsError::InvalidRequest(format!("{region:?} is not the name of a region")));
        }
        Ok(region)
    }
}

fn to_request_error(error: impl ToString) -> AwsError {
    AwsError::InvalidRequest(error.to_string())
}

fn convert_connector_error(error: &ConnectorError) -> AwsError {
    let mut causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    let is_connect_error =
        causes.any(|cause| cause.downcast_ref().is_some_and(hyper_util::client::legacy::Error::is_connect));
    let cause = describe_root_cause(error);
    if is_connect_error { AwsError::Connection(cause) } else { AwsError::NoResponse(cause) }
}
