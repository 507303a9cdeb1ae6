//! The two signatures on every request: GitHub's style, and Standard Webhooks.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine as _};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

pub(crate) struct Signer {
    /// Keyed with the current secret's text. GitHub's header has exactly one signature.
    github_mac: Hmac<Sha256>,
    /// One for each secret, the current one first.
    standard_macs: Vec<Hmac<Sha256>>,
}

impl Signer {
    pub fn new(secret: &str) -> Result<Self, String> {
        Ok(Self { github_mac: create_mac(secret.as_bytes()), standard_macs: vec![create_standard_mac(secret)?] })
    }

    pub fn add_previous_secret(&mut self, secret: &str) -> Result<(), String> {
        self.standard_macs.push(create_standard_mac(secret).map_err(|error| format!("`previous_secret`: {error}"))?);
        Ok(())
    }

    pub fn compute_headers(self, id: &str, unix_seconds: i64, body: &[u8]) -> [(&'static str, String); 4] {
        let github_signature = self.github_mac.chain_update(body).finalize().into_bytes();
        let standard_signatures = self.standard_macs.into_iter().map(|mac| {
            let signature = mac.chain_update(format!("{id}.{unix_seconds}.")).chain_update(body).finalize();
            format!("v1,{}", BASE64_STANDARD.encode(signature.into_bytes()))
        });
        [
            ("x-webhook-signature", format!("sha256={}", hex::encode(github_signature))),
            ("webhook-id", id.to_owned()),
            ("webhook-timestamp", unix_seconds.to_string()),
            ("webhook-signature", standard_signatures.collect::<Vec<_>>().join(" ")),
        ]
    }
}

fn create_mac(key: &[u8]) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length")
}

/// Keyed with the decoded bytes, if `secret` starts with `whsec_`.
fn create_standard_mac(secret: &str) -> Result<Hmac<Sha256>, String> {
    let decode_key = |encoded: &str| BASE64_STANDARD_NO_PAD.decode(encoded.trim_end_matches('='));
    match secret.strip_prefix("whsec_").map(decode_key) {
        None => Ok(create_mac(secret.as_bytes())),
        Some(Ok(key)) if !key.is_empty() => Ok(create_mac(&key)),
        Some(_) => Err("its secret starts with `whsec_`, but what follows is not base64".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_standard_webhooks_test_vector() {
        let signer = Signer::new("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        let headers = signer.compute_headers("msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, br#"{"test": 2432232314}"#);
        assert_eq!(headers[3].1, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }

    #[test]
    fn matches_the_github_test_vector() {
        let headers = Signer::new("It's a Secret to Everybody").unwrap().compute_headers("id", 0, b"Hello, World!");
        assert_eq!(headers[0].1, "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17");
    }

    #[test]
    fn refuses_a_whsec_secret_that_does_not_decode() {
        assert!(Signer::new("whsec_not base64").is_err());
        assert!(Signer::new("whsec_").is_err());
    }
}
