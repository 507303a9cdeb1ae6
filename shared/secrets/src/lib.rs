//! Resolves the configuration's secret references at run time, caches them, and masks them in text.

mod cipher;
mod mask;
mod own_key;
mod secrets;
mod source;

pub use cipher::Cipher;
pub use mask::MAX_SECRET_BYTES;
pub use own_key::OwnKey;
pub use secrets::{SecretError, Secrets};
pub use source::{LocalSecrets, ReadError, SecretSource};
