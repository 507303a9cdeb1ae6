//! Adds the certificates in the PEM file `HEADSYNC_EXTRA_CA_FILE` to the system's roots.
//!
//! `SSL_CERT_FILE` cannot do this, because it replaces the system's roots.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use reqwest::{Certificate, Client, ClientBuilder};

const EXTRA_CA_VARIABLE: &str = "HEADSYNC_EXTRA_CA_FILE";

/// The line length of a PEM body is 64 characters.
const PEM_LINE_BYTES: usize = 48;

static EXTRA_CA: LazyLock<Option<Result<ExtraCa, ExtraCaError>>> = LazyLock::new(|| {
    let path = PathBuf::from(std::env::var_os(EXTRA_CA_VARIABLE).filter(|path| !path.is_empty())?);
    Some(read_extra_ca(&path).map_err(|cause| ExtraCaError { path, cause }))
});

struct ExtraCa {
    pem: String,
    certificates: Vec<Certificate>,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot use {EXTRA_CA_VARIABLE} {}: {cause}", path.display())]
pub struct ExtraCaError {
    path: PathBuf,
    cause: String,
}

/// Fails if `HEADSYNC_EXTRA_CA_FILE` is set and names no readable file of certificates.
pub fn check_extra_ca() -> Result<(), ExtraCaError> {
    match &*EXTRA_CA {
        Some(Err(error)) => Err(error.clone()),
        _ => Ok(()),
    }
}

/// Use this instead of [`Client::builder`].
pub fn create_client_builder() -> ClientBuilder {
    let certificates = get_extra_ca().map(|extra_ca| extra_ca.certificates.clone());
    Client::builder().tls_certs_merge(certificates.unwrap_or_default())
}

/// Returns the system's roots and the extra CA as PEM, for a child process. Returns `None` without an extra CA.
pub fn create_root_bundle() -> Option<String> {
    let extra_ca = get_extra_ca()?;
    let system_roots = rustls_native_certs::load_native_certs().certs;
    Some(system_roots.iter().map(|der| encode_pem(der)).chain([extra_ca.pem.clone()]).collect())
}

/// An unusable file is only logged, so that hosts with a public certificate stay reachable.
fn get_extra_ca() -> Option<&'static ExtraCa> {
    EXTRA_CA.as_ref()?.as_ref().inspect_err(|error| tracing::error!(%error, "the extra CA is ignored")).ok()
}

fn read_extra_ca(path: &Path) -> Result<ExtraCa, String> {
    let pem = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    let certificates = Certificate::from_pem_bundle(pem.as_bytes()).map_err(|_| "the file is not valid PEM")?;
    if certificates.is_empty() {
        return Err("the file has no PEM certificate".into());
    }
    // reqwest parses a certificate only when it builds a client.
    Client::builder().tls_certs_only(certificates.clone()).build().map_err(|_| "a certificate is not valid X.509")?;
    Ok(ExtraCa { pem, certificates })
}

fn encode_pem(der: &[u8]) -> String {
    let lines: Vec<_> = der.chunks(PEM_LINE_BYTES).map(|chunk| BASE64_STANDARD.encode(chunk)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}
