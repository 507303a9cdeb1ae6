//! Reads a site's version page, and finds commit ids in it.

use std::time::Duration;

use async_trait::async_trait;
use headsync_config::TemplateOrSecret;
use headsync_model::{Failure, Payload, Sha};
use jiff::Timestamp;
use reqwest::header::{AGE, CACHE_CONTROL, LOCATION};
use reqwest::{Method, Response};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use crate::web::{WebClient, parse_response_head, read_body, send_request};

const MAX_REDIRECTS: usize = 5;

/// The deployer subtracts `Age` from the current time, which a larger value could overflow.
const MAX_AGE_SECONDS: u64 = 1 << 31;

#[async_trait]
pub trait PageProbe: Send + Sync {
    /// Reads the page at `url`, and searches it for `commits`.
    async fn probe_page(
        &self,
        url: &TemplateOrSecret,
        payload: &Payload,
        commits: &[Sha],
    ) -> Result<ProbePage, Failure>;
}

/// The result of a probe.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProbePage {
    /// Those of the requested commits that the page names, in order of their first occurrence.
    pub commits: Vec<Sha>,
    /// A hash of the whole body.
    pub digest: u64,
    /// How long a cache has held this copy.
    #[serde(skip)]
    pub age: Duration,
}

pub(crate) async fn fetch_page(
    web: &WebClient,
    url: &TemplateOrSecret,
    payload: &Payload,
    commits: &[Sha],
) -> Result<ProbePage, Failure> {
    let mut response = get_within_origin(web, web.resolve_url(url, Some(payload)).await?).await?;
    // CDNs ignore a client's `Cache-Control`, but most have the query in their cache key.
    if !get_age(&response).is_zero() {
        let mut url = response.url().clone();
        url.query_pairs_mut().append_pair("headsync", &Timestamp::now().as_millisecond().to_string());
        // A signed URL rejects the additional parameter.
        if let Ok(uncached) = get_within_origin(web, url).await {
            response = uncached;
        }
    }
    let age = get_age(&response);
    let body = read_body(response).await?;
    let digest = Sha256::digest(&body).first_chunk().copied().map_or(0, u64::from_be_bytes);
    Ok(ProbePage { commits: find_commits(&body, commits), digest, age })
}

async fn get_within_origin(web: &WebClient, mut url: Url) -> Result<Response, Failure> {
    for _ in 0..=MAX_REDIRECTS {
        let response =
            send_request(web.create_request(Method::GET, url.clone()).header(CACHE_CONTROL, "no-cache")).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let Some(location) = get_redirect_location(&url, &response) else {
            let is_outage = parse_response_head(&response).to_failure().is_some_and(|failure| failure.is_outage);
            return Err(Failure { is_outage, ..Failure::refused(format!("the page answered {status}")) });
        };
        if !is_same_site(&url, &location) {
            return Err(Failure::refused(format!("the page answered {status}, to another origin")));
        }
        url = location;
    }
    Err(Failure::refused(format!("the page redirected more than {MAX_REDIRECTS} times")))
}

fn get_redirect_location(request_url: &Url, response: &Response) -> Option<Url> {
    if !response.status().is_redirection() {
        return None;
    }
    request_url.join(response.headers().get(LOCATION)?.to_str().ok()?).ok()
}

/// The same origin, or the same host after an upgrade to HTTPS.
fn is_same_site(from: &Url, to: &Url) -> bool {
    let is_upgrade = to.scheme() == "https" && to.host() == from.host() && from.port().or(to.port()).is_none();
    from.origin() == to.origin() || is_upgrade
}

fn get_age(response: &Response) -> Duration {
    let seconds = response.headers().get(AGE).and_then(|age| age.to_str().ok()?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(0).min(MAX_AGE_SECONDS))
}

fn find_commits(body: &[u8], commits: &[Sha]) -> Vec<Sha> {
    let mut found = Vec::new();
    for id in body.split(|byte| !byte.is_ascii_hexdigit()).filter(|id| id.len() >= Sha::SHORT_LENGTH) {
        for sha in commits {
            if sha.matches_abbreviation(id) && !found.contains(sha) {
                found.push(sha.clone());
            }
        }
    }
    found
}
