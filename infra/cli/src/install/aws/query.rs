//! Calls the services that use the `awsQuery` protocol: a form in the request, and XML in the response.

use std::time::Duration;

use headsync_aws_api::{AwsClient, AwsError, AwsRequest, Protocol, Service};
use reqwest::Method;
use serde::de::DeserializeOwned;

/// A workstation can be far from the region.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

pub struct QueryApi {
    service: Service,
    version: &'static str,
}

pub static CLOUDFORMATION: QueryApi = QueryApi::new("CloudFormation", "cloudformation", "2010-05-15");
pub static STS: QueryApi = QueryApi::new("STS", "sts", "2011-06-15");

impl QueryApi {
    const fn new(id: &'static str, name: &'static str, version: &'static str) -> Self {
        Self { service: Service { id, endpoint_prefix: name, signing_name: name, protocol: Protocol::Rest }, version }
    }

    pub async fn read<T: DeserializeOwned>(
        &'static self,
        client: &AwsClient,
        action: &str,
        input: &[(&str, &str)],
    ) -> Result<T, AwsError> {
        let fields = [("Action", action), ("Version", self.version)];
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).extend_pairs(input).finish();
        let request = AwsRequest::rest(&self.service, Method::POST, &[""])
            .with_header("content-type", "application/x-www-form-urlencoded")
            .with_body(form);
        client.send(configure_read(request)).await?.parse_xml()
    }
}

pub fn configure_read(request: AwsRequest) -> AwsRequest {
    request.with_timeout(REQUEST_TIMEOUT).idempotent()
}
