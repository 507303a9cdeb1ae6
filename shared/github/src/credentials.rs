//! The bearer token of a request: a personal token, the App's JWT, or an installation's token.

use std::sync::Arc;

use headsync_config::{Credentials, GitHub};
use headsync_secrets::{Cipher, Secrets};
use headsync_source::{Auth, SourceError};
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use secrecy::{ExposeSecret, SecretString};

/// Stored tokens depend on this label.
const TOKEN_ENCRYPTION_LABEL: &str = "headsync installation token";

/// Fails if the source of `auth` is of another kind.
pub(crate) fn get_settings(auth: &Auth) -> Result<&GitHub, SourceError> {
    auth.config.as_github().map(Arc::as_ref).ok_or(SourceError::Unsupported("GitHub's API"))
}

pub(crate) async fn get_bearer_token(secrets: &Secrets, auth: &Auth) -> Result<SecretString, SourceError> {
    let credential = read_credential(secrets, auth).await?;
    let credential = credential.expose_secret();
    match (&get_settings(auth)?.credentials, &auth.encrypted_token) {
        (Credentials::Token(_), _) => Ok(credential.trim().into()),
        (Credentials::App { id, .. }, None) => create_jwt(id, credential).map_err(SourceError::Unauthorized),
        (Credentials::App { .. }, Some(encrypted)) => {
            Cipher::new(credential, TOKEN_ENCRYPTION_LABEL).decrypt(encrypted).map(SecretString::from).ok_or_else(
                || SourceError::Unauthorized("the stored token was encrypted with another `private_key`".into()),
            )
        }
    }
}

/// The key is derived from the App's private key, which is never in the store.
pub(crate) async fn encrypt_token(secrets: &Secrets, auth: &Auth, token: &str) -> Result<String, SourceError> {
    let private_key = read_credential(secrets, auth).await?;
    Ok(Cipher::new(private_key.expose_secret(), TOKEN_ENCRYPTION_LABEL).encrypt(token))
}

/// Checks that `pem` can sign an App's JWT.
pub fn check_private_key(pem: &str) -> Result<(), String> {
    create_jwt("0", pem).map(drop)
}

async fn read_credential(secrets: &Secrets, auth: &Auth) -> Result<Arc<SecretString>, SourceError> {
    Ok(secrets.get(get_settings(auth)?.credentials.get_secret()).await?)
}

fn create_jwt(app_id: &str, pem: &str) -> Result<SecretString, String> {
    // Backdated, and under GitHub's maximum of ten minutes, which allows a minute of clock skew either way.
    let now = Timestamp::now().as_second();
    let claims = serde_json::json!({ "iss": app_id, "iat": now - 60, "exp": now + 8 * 60 });
    // Environment files and JSON escape the line breaks. A backslash is not valid in PEM, so this is unambiguous.
    let pem = pem.replace(r"\r", "").replace(r"\n", "\n");
    EncodingKey::from_rsa_pem(pem.as_bytes())
        .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key))
        .map(SecretString::from)
        .map_err(|_| format!("`private_key` {}", explain_invalid_key(&pem)))
}

fn explain_invalid_key(pem: &str) -> &'static str {
    if !pem.contains("-----BEGIN ") {
        "is not in PEM form: it has no -----BEGIN line. Give the contents of the App's .pem file"
    } else if pem.contains("ENCRYPTED") {
        "is encrypted: remove its passphrase with `openssl pkey -in KEY -out NEW_KEY`"
    } else if pem.contains("PUBLIC KEY-----") || pem.contains("CERTIFICATE-----") {
        "is a public key or a certificate: generate a private key in the App's settings"
    } else if pem.contains("OPENSSH PRIVATE KEY-----") {
        "is an SSH key: generate a private key in the App's settings"
    } else if !pem.contains("-----END ") {
        "is truncated: it has no -----END line"
    } else {
        "is not an RSA key of at least 2048 bits, or its base64 text is damaged"
    }
}
