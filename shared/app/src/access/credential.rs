//! The format, generation and hashing of tokens and session secrets.

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::principal::Principal;

/// A named token is `hst_NAME_SECRET`. The prefix lets secret scanners recognize it.
const TOKEN_PREFIX: &str = "hst_";
const SECRET_BYTES: usize = 32;

/// A token that has been verified.
pub struct Credential {
    pub principal: Principal,
    pub(super) token_hash: String,
}

pub enum Authentication {
    Valid(Credential),
    /// The token is authentic, but has expired or was revoked.
    Inactive {
        name: String,
    },
    Unknown,
}

/// The value of the admin token's secret. It has one token on each line, so that a rotation can overlap.
#[derive(Clone, Copy)]
pub struct AdminTokens<'a>(pub &'a str);

impl<'a> AdminTokens<'a> {
    fn iter(self) -> impl Iterator<Item = &'a str> {
        self.0.lines().map(str::trim).filter(|token| !token.is_empty())
    }

    /// The token that a client sends.
    pub fn get_current(self) -> &'a str {
        self.iter().next().unwrap_or_default()
    }

    pub(super) fn find_credential(self, matches_hash: impl Fn(&str) -> bool) -> Option<Credential> {
        let token_hash = self.iter().map(compute_hash).find(|hash| matches_hash(hash))?;
        Some(Credential { principal: Principal::for_admin_token(), token_hash })
    }
}

pub(super) fn generate_secret() -> String {
    let mut bytes = [0; SECRET_BYTES];
    getrandom::fill(&mut bytes).expect("the operating system provides random bytes");
    hex::encode(bytes)
}

pub(super) fn generate_token(name: &str) -> String {
    format!("{TOKEN_PREFIX}{name}_{}", generate_secret())
}

pub(super) fn parse_token_name(token: &str) -> Option<&str> {
    let (name, secret) = token.strip_prefix(TOKEN_PREFIX)?.rsplit_once('_')?;
    (secret.len() == 2 * SECRET_BYTES).then_some(name)
}

/// Replaces every named token in `text`, such as one that was pasted as a token's name.
pub(crate) fn redact_tokens(text: &str) -> String {
    let contains_token =
        |word: &str| word.find(TOKEN_PREFIX).is_some_and(|start| word.len() - start > 2 * SECRET_BYTES);
    text.split(' ').map(|word| if contains_token(word) { "[redacted]" } else { word }).collect::<Vec<_>>().join(" ")
}

/// A generated secret has 256 bits of entropy, so it needs neither a salt nor a slow hash function.
pub(super) fn compute_hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

/// Compares in constant time.
pub(super) fn is_same_hash(first: &str, second: &str) -> bool {
    first.as_bytes().ct_eq(second.as_bytes()).into()
}

/// The value that the forms of a session include. It cannot be derived from anything that is stored.
pub fn compute_csrf_token(secret: &str) -> String {
    compute_hash(&format!("csrf {secret}"))
}
