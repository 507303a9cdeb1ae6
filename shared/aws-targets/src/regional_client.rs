//! Requests and console links in the region of one target.

use headsync_aws_api::{AwsClient, AwsError, AwsRequest, AwsResponse, get_dns_suffix};
use headsync_config::join_url_path;
use serde::de::DeserializeOwned;
use url::Url;

#[derive(Clone, Copy)]
pub(crate) struct RegionalClient<'a> {
    pub client: &'a AwsClient,
    /// `None` is the region of `client`.
    pub region: Option<&'a str>,
}

impl RegionalClient<'_> {
    pub async fn send(self, request: AwsRequest) -> Result<AwsResponse, AwsError> {
        let request = if let Some(region) = self.region { request.with_region(region) } else { request };
        self.client.send(request).await
    }

    pub async fn call<T: DeserializeOwned>(self, request: AwsRequest) -> Result<T, AwsError> {
        self.send(request).await?.parse_json()
    }

    /// Returns `None` if the service responds with one of `error_codes`.
    pub async fn call_unless<T: DeserializeOwned>(
        self,
        error_codes: &[&str],
        request: AwsRequest,
    ) -> Result<Option<T>, AwsError> {
        match self.call(request).await {
            Err(error) if error.get_code().is_some_and(|code| error_codes.contains(&code)) => Ok(None),
            result => result.map(Some),
        }
    }

    /// `None` in a partition whose console is not public.
    pub async fn build_console_url(self, path_segments: &[&str]) -> Option<Url> {
        let region = if let Some(region) = self.region { region } else { self.client.get_region().await.ok()? };
        let domain = match get_dns_suffix(region) {
            _ if region.starts_with("us-gov-") => "amazonaws-us-gov.com",
            "amazonaws.com" => "aws.amazon.com",
            "amazonaws.com.cn" => "amazonaws.cn",
            _ => return None,
        };
        let base = Url::parse(&format!("https://{region}.console.{domain}/?region={region}")).ok()?;
        Some(join_url_path(&base, path_segments.iter().copied()))
    }
}
