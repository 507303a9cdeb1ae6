//! AES-256-GCM, with a key that is derived from a secret and a label.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine as _};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

pub struct Cipher(RandomizedNonceKey);

pub(crate) fn compute_hmac(key: &str, message: &str) -> [u8; 32] {
    let mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().into()
}

impl Cipher {
    /// `label` separates the uses of one `secret`. Changing a label makes stored ciphertexts unreadable.
    pub fn new(secret: &str, label: &str) -> Self {
        Self(RandomizedNonceKey::new(&AES_256_GCM, &compute_hmac(secret, label)).expect("AES-256 takes 32 bytes"))
    }

    /// Returns the base64 of the ciphertext, the authentication tag and the nonce.
    pub fn encrypt(&self, plaintext: &str) -> String {
        let mut bytes = plaintext.as_bytes().to_vec();
        let nonce =
            self.0.seal_in_place_append_tag(Aad::empty(), &mut bytes).expect("plaintext is below AES-GCM's size limit");
        bytes.extend(nonce.as_ref());
        BASE64_STANDARD_NO_PAD.encode(bytes)
    }

    /// Returns `None` if `encrypted` is malformed, or was encrypted with another key.
    pub fn decrypt(&self, encrypted: &str) -> Option<String> {
        let mut bytes = BASE64_STANDARD_NO_PAD.decode(encrypted).ok()?;
        let (ciphertext, nonce) = bytes.split_last_chunk_mut::<NONCE_LEN>()?;
        let plaintext = self.0.open_in_place(Nonce::from(&*nonce), Aad::empty(), ciphertext).ok()?;
        Some(std::str::from_utf8(plaintext).ok()?.into())
    }
}
