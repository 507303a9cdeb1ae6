//! Loads the SDK's configuration: the region, the credential provider and the timeouts.

use std::time::Duration;

use aws_config::environment::{EnvironmentVariableCredentialsProvider, EnvironmentVariableRegionProvider};
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::stalled_stream_protection::StalledStreamProtectionConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, ConfigLoader, Region, SdkConfig};
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};

pub(crate) const TLS_PROVIDER: Provider = Provider::Rustls(CryptoMode::AwsLc);

/// The SDK's defaults are minutes, and GitHub waits ten seconds for the receiver.
pub(crate) const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);
const OPERATION_TIMEOUT: Duration = Duration::from_secs(8);

/// Each value takes precedence over the environment, as the AWS CLI's options of the same names do.
#[derive(Clone, Debug, Default)]
pub struct AwsOptions {
    pub region: Option<String>,
    pub profile: Option<String>,
}

pub(crate) async fn load_config(options: &AwsOptions) -> SdkConfig {
    let mut loader = create_loader();
    if let Some(region) = &options.region {
        loader = loader.region(Region::new(region.clone()));
    }
    let Some(profile) = &options.profile else { return loader.load().await };
    let config = loader.profile_name(profile).load().await;
    // The default chain would prefer `AWS_ACCESS_KEY_ID` to the named profile.
    let provider_config = ProviderConfig::without_region().with_region(config.region().cloned());
    let provider = ProfileFileCredentialsProvider::builder().configure(&provider_config).profile_name(profile).build();
    config.into_builder().credentials_provider(SharedCredentialsProvider::new(provider)).build()
}

/// Skips the search for a region and credentials, which Lambda puts in the environment.
pub(crate) async fn load_lambda_config() -> SdkConfig {
    let loader = create_loader().region(EnvironmentVariableRegionProvider::new());
    let loader = loader.http_client(aws_smithy_http_client::Builder::new().tls_provider(TLS_PROVIDER).build_https());
    loader.credentials_provider(EnvironmentVariableCredentialsProvider::new()).load().await
}

/// Trusts only the system's bundle of roots. The default also reads its directory, with one more file for each root.
pub(crate) fn load_root_bundle() -> Option<TlsContext> {
    let pem = std::fs::read(openssl_probe::probe().cert_file?).ok()?;
    TlsContext::builder().with_trust_store(TrustStore::empty().with_pem_certificate(pem)).build().ok()
}

fn create_loader() -> ConfigLoader {
    let timeouts =
        TimeoutConfig::builder().operation_attempt_timeout(ATTEMPT_TIMEOUT).operation_timeout(OPERATION_TIMEOUT);
    aws_config::defaults(BehaviorVersion::latest())
        .timeout_config(timeouts.build())
        // The timeouts cover a stalled stream, and the protection adds overhead to every request.
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
}
