//! A webhook that a test can deliver.

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Webhook {
    pub guid: String,
    pub event: &'static str,
    pub payload: Value,
}

impl Webhook {
    pub fn new(event: &'static str, payload: Value) -> Self {
        Self { guid: format!("{:032x}", fastrand::u128(..)), event, payload }
    }

    /// The branch's commit after a push.
    pub fn sha(&self) -> &str {
        self.payload["after"].as_str().unwrap_or_default()
    }
}
