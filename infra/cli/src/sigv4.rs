//! IAM authentication of the admin URL.

use anyhow::{Context, Result};
use headsync_aws_api::{AwsClient, SigningScope};
use reqwest::header::HeaderMap;
use reqwest::{Request, StatusCode};
use url::Url;

use crate::admin_token::is_same_base_url;

/// It names a URL, so that a later change of `--url` or HEADSYNC_URL sends no signature to another server.
pub const SIGNED_URL_VARIABLE: &str = "HEADSYNC_SIGV4_URL";

pub fn is_signing_enabled(url: &Url) -> Result<bool> {
    let Some(text) = std::env::var(SIGNED_URL_VARIABLE).ok().filter(|text| !text.is_empty()) else { return Ok(false) };
    let signed_url = text.parse().with_context(|| format!("{SIGNED_URL_VARIABLE} must be the stack's AdminUrl"))?;
    Ok(is_same_base_url(&signed_url, url))
}

pub async fn sign_request(client: &AwsClient, request: &mut Request) -> Result<()> {
    // SigV4 uses the encoding of RFC 3986, and verifiers differ in how they convert a form's encoding to it.
    let query = request.url().query().map(|query| query.replace('+', "%20").replace('*', "%2A").replace("%7E", "~"));
    request.url_mut().set_query(query.as_deref());

    let mut headers = std::mem::take(request.headers_mut());
    let scope = SigningScope { service: "lambda", region: find_function_url_region(request.url()) };
    let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
    let result = client.sign(&scope, request.method(), request.url(), &mut headers, body).await;
    *request.headers_mut() = headers;
    result.with_context(|| format!("cannot sign the request, which {SIGNED_URL_VARIABLE} or the stack requires"))
}

/// The host of a function URL is `ID.lambda-url.REGION.on.aws`.
fn find_function_url_region(url: &Url) -> Option<&str> {
    url.domain()?.split_once(".lambda-url.")?.1.split('.').next()
}

/// Explains a response with which Lambda refused a request. It omits the response's message, because the message for
/// a wrong signature quotes the session token.
pub fn explain_refusal(url: &Url, status: StatusCode, headers: &HeaderMap, is_signed: bool) -> Option<String> {
    let error_type = headers.get("x-amzn-errortype").filter(|_| status == StatusCode::FORBIDDEN)?.to_str().ok()?;
    let code = error_type.split(':').next()?;
    let remedy = match code {
        _ if !is_signed => format!("if the stack has AdminAuth=iam, set {SIGNED_URL_VARIABLE}={url} to sign requests"),
        "AccessDeniedException" => "attach the stack's AdminAccessPolicy to your AWS identity, or select another \
                                    identity with AWS_PROFILE"
            .into(),
        _ => "renew your AWS credentials, and check this machine's clock".into(),
    };
    Some(format!("Lambda refused the request with 403 {code}: {remedy}"))
}
