//! Builds requests from configured values, signs them and sends them.

use std::sync::Arc;

use headsync_config::{Escaping, Secret, Template, TemplateOrSecret, parse_http_url};
use headsync_model::{Failure, Payload};
use headsync_secrets::{SecretError, Secrets};
use jiff::Timestamp;
use reqwest::header::{CONTENT_LENGTH, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder};
use secrecy::ExposeSecret;
use url::Url;

use super::connection::create_client_builder;
use super::exchange::Exchange;
use super::guard::GuardedClientCache;
use super::signature::Signer;
use crate::request::{Destination, OutboundRequest, OutboundResponse};

pub(crate) const JSON_MEDIA_TYPE: HeaderValue = HeaderValue::from_static("application/json");

pub(crate) struct WebClient {
    client: Client,
    guarded_client: GuardedClientCache,
    secrets: Arc<Secrets>,
}

impl WebClient {
    pub fn new(secrets: Arc<Secrets>) -> reqwest::Result<Self> {
        Ok(Self { client: create_client_builder().build()?, guarded_client: GuardedClientCache::default(), secrets })
    }

    pub async fn read_secret(&self, secret: &Secret) -> Result<String, Failure> {
        Ok(self.secrets.get(secret).await.map_err(SecretError::into_failure)?.expose_secret().to_owned())
    }

    /// Without a `payload`, template variables get sample values.
    pub async fn resolve_text(
        &self,
        value: &TemplateOrSecret,
        payload: Option<&Payload>,
        escaping: Escaping,
    ) -> Result<String, Failure> {
        let render = |template: &Template| match payload {
            Some(payload) => template.render_payload(payload, escaping),
            None => template.render_sample(escaping),
        };
        Ok(self
            .secrets
            .resolve_value(value, render)
            .await
            .map_err(SecretError::into_failure)?
            .expose_secret()
            .to_owned())
    }

    pub async fn resolve_url(&self, url: &TemplateOrSecret, payload: Option<&Payload>) -> Result<Url, Failure> {
        parse_http_url(&self.resolve_text(url, payload, Escaping::Url).await?).map_err(Failure::refused)
    }

    /// `url` must be trusted: `[outbound]` does not apply to it.
    pub fn create_request(&self, method: Method, url: Url) -> RequestBuilder {
        self.client.request(method, url)
    }

    /// Adds `idempotency_key` to `headers`, and the signatures of `body` for `secrets`, of which the first is current.
    pub async fn sign_request(
        &self,
        headers: &mut HeaderMap,
        idempotency_key: &str,
        secrets: &[&Secret],
        body: &[u8],
    ) -> Result<(), Failure> {
        let mut added_headers = vec![("idempotency-key", idempotency_key.to_owned())];
        if let Some((secret, previous_secrets)) = secrets.split_first() {
            let mut signer = Signer::new(&self.read_secret(secret).await?).map_err(Failure::refused)?;
            for secret in previous_secrets {
                signer.add_previous_secret(&self.read_secret(secret).await?).map_err(Failure::refused)?;
            }
            added_headers.extend(signer.compute_headers(idempotency_key, Timestamp::now().as_second(), body));
        }
        for (name, value) in added_headers {
            headers.insert(name, parse_header_value(name, &value)?);
        }
        Ok(())
    }

    /// Returns a response of any status. `payload` is the one that `request` was rendered from.
    pub async fn execute_request(
        &self,
        request: RequestBuilder,
        payload: Option<&Payload>,
    ) -> Result<Exchange<'_>, Failure> {
        Exchange::start(&self.secrets, request, payload).await
    }

    pub async fn send_outbound_request(&self, request: OutboundRequest) -> Result<OutboundResponse, Failure> {
        let mut headers = HeaderMap::new();
        // Some servers reject an empty POST that has no `Content-Length`.
        if request.method == Method::POST {
            headers.insert(CONTENT_LENGTH, request.body.len().into());
        }
        for (name, value) in &request.headers {
            headers.append(HeaderName::try_from(name).map_err(Failure::permanent)?, parse_header_value(name, value)?);
        }
        let builder = match request.destination {
            Destination::Configured(url) => self.create_request(request.method, self.resolve_url(&url, None).await?),
            Destination::Trusted(url) => self.create_request(request.method, url),
            Destination::Untrusted(url, outbound) => {
                outbound.check_url(&url).map_err(Failure::permanent)?;
                self.guarded_client.get_client(&outbound).map_err(Failure::refused)?.request(request.method, url)
            }
        };
        let secrets = Vec::from_iter(&request.signing_secret);
        self.sign_request(&mut headers, &request.idempotency_key, &secrets, &request.body).await?;
        let exchange = self.execute_request(builder.headers(headers).body(request.body), None).await?;
        exchange.into_outbound_response(request.reads_response_body).await
    }
}

/// The value is marked sensitive, because `text` may be a secret.
pub(crate) fn parse_header_value(name: &str, text: &str) -> Result<HeaderValue, Failure> {
    let mut value = HeaderValue::try_from(text.trim())
        .map_err(|_| Failure::refused(format!("the value of the header {name} has a control character")))?;
    value.set_sensitive(true);
    Ok(value)
}
