//! The state and the HTTP client that the API's handlers share with the test.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;

use crate::github::credentials::WEBHOOK_SECRET;
use crate::github::state::{Delivery, State};
use crate::github::webhook::Webhook;
use crate::signature::compute_signature;

#[derive(Clone)]
pub(crate) struct SharedState {
    state: Arc<Mutex<State>>,
    client: reqwest::Client,
}

impl SharedState {
    pub fn new(state: State) -> reqwest::Result<Self> {
        Ok(Self { state: Arc::new(Mutex::new(state)), client: reqwest::Client::builder().no_proxy().build()? })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn deliver(&self, webhook: &Webhook) -> u16 {
        let body = webhook.payload.to_string();
        let request = self.client.post(&self.lock().hook_url);
        let request = request
            .header("content-type", "application/json")
            .header("x-github-event", webhook.event)
            .header("x-github-delivery", &webhook.guid)
            .header("x-github-hook-id", 1)
            .header("x-hub-signature-256", compute_signature(WEBHOOK_SECRET, body.as_bytes()));
        let status = request.body(body).send().await.map_or(0, |response| response.status().as_u16());
        self.record_delivery(webhook, status);
        status
    }

    pub fn record_delivery(&self, webhook: &Webhook, status: u16) {
        self.lock().deliveries.push(Delivery { webhook: webhook.clone(), delivered_at: Timestamp::now(), status });
    }
}
