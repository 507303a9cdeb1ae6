//! Which source a request goes to, and with which credential.

use std::sync::Arc;

use headsync_config::SourceConfig;

#[derive(Clone, Debug)]
pub struct Auth {
    pub config: Arc<SourceConfig>,
    /// An installation's access token. `None` authenticates with the credential in `config`.
    pub encrypted_token: Option<Arc<str>>,
}
