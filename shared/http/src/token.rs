//! Reads and compares the tokens in requests.

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

/// Carries the admin token or a named token if `Authorization` holds an AWS signature.
pub const TOKEN_HEADER: &str = "X-Headsync-Token";

/// The token of a client of the admin API or the console.
pub(crate) fn get_access_token(headers: &HeaderMap) -> Option<&str> {
    match headers.get(TOKEN_HEADER) {
        Some(token) => token.to_str().ok(),
        None => get_bearer_token(headers),
    }
}

fn get_bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

/// Compares in constant time.
pub(crate) fn is_same_token(received: &str, expected: &SecretString) -> bool {
    received.as_bytes().ct_eq(expected.expose_secret().as_bytes()).into()
}

pub(crate) fn has_bearer_token(headers: &HeaderMap, expected: &SecretString) -> bool {
    get_bearer_token(headers).is_some_and(|received| is_same_token(received, expected))
}
