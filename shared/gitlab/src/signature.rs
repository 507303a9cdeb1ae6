//! Authenticates a webhook, by a Standard Webhooks signature or by the plain token.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use headsync_forge_http::webhook::{SignatureError, find_header};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use reqwest::header::HeaderMap;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

pub(crate) const SIGNING_TOKEN_PREFIX: &str = "whsec_";
pub(crate) const ID_HEADER: &str = "webhook-id";

const SIGNATURE_HEADER: &str = "webhook-signature";
const TIMESTAMP_HEADER: &str = "webhook-timestamp";
const TOKEN_HEADER: &str = "X-Gitlab-Token";

const MAX_CLOCK_SKEW_SECONDS: u64 = 5 * 60;

/// The form of `secret` selects the method, so a request cannot choose the weaker one.
pub(crate) fn verify_request(
    secret: &str,
    headers: &HeaderMap,
    body: &[u8],
    now: Timestamp,
) -> Result<(), SignatureError> {
    match secret.strip_prefix(SIGNING_TOKEN_PREFIX) {
        Some(encoded_key) => verify_signature(encoded_key, headers, body, now),
        None => verify_token(secret, headers),
    }
}

fn verify_signature(encoded_key: &str, headers: &HeaderMap, body: &[u8], now: Timestamp) -> Result<(), SignatureError> {
    let key = BASE64_STANDARD.decode(encoded_key).ok().filter(|key| !key.is_empty());
    let key = key.ok_or(SignatureError::InvalidSecret("starts with whsec_, but no base64 key follows"))?;
    let signatures = require_header(headers, SIGNATURE_HEADER)?;
    let id = require_header(headers, ID_HEADER)?;
    let timestamp = require_header(headers, TIMESTAMP_HEADER)?;

    let mac = Hmac::<Sha256>::new_from_slice(&key).expect("HMAC takes a key of any length");
    let mac = mac.chain_update(format!("{id}.{timestamp}.")).chain_update(body);
    let mut digests = signatures.split(' ').filter_map(|entry| BASE64_STANDARD.decode(entry.strip_prefix("v1,")?).ok());
    if !digests.any(|digest| mac.clone().verify_slice(&digest).is_ok()) {
        return Err(SignatureError::Mismatch(SIGNATURE_HEADER));
    }
    if !timestamp.parse().is_ok_and(|seconds| now.as_second().abs_diff(seconds) <= MAX_CLOCK_SKEW_SECONDS) {
        return Err(SignatureError::Expired(TIMESTAMP_HEADER));
    }
    Ok(())
}

fn verify_token(secret: &str, headers: &HeaderMap) -> Result<(), SignatureError> {
    // Comparing the digests also hides the secret's length.
    let [actual, expected] = [require_header(headers, TOKEN_HEADER)?, secret].map(Sha256::digest);
    if actual[..].ct_eq(&expected[..]).into() { Ok(()) } else { Err(SignatureError::Mismatch(TOKEN_HEADER)) }
}

fn require_header<'a>(headers: &'a HeaderMap, name: &'static str) -> Result<&'a str, SignatureError> {
    find_header(headers, &[name]).ok_or(SignatureError::MissingHeader(name))
}
