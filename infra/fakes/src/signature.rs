//! Webhook signatures.

use hmac::{Hmac, KeyInit, Mac};

/// Returns `sha256=` and the HMAC of `body`, the signature format of both GitHub and headsync.
pub fn compute_signature(secret: &str, body: &[u8]) -> String {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
    format!("sha256={}", hex::encode(mac.chain_update(body).finalize().into_bytes()))
}
