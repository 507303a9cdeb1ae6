//! Performs the effects of rules for one spool file.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use headsync_config::Config;
use headsync_router::{EffectRunner, build_rule_request};
use headsync_rules::{Effect, EffectResult};
use headsync_targets::RequestSender;

use super::spool::Spool;

/// Keeps the answers in memory, and retries nothing.
pub struct LocalEffectRunner<'a> {
    pub sender: &'a dyn RequestSender,
    pub config: &'a Config,
    pub file: &'a Path,
    pub spool: Option<&'a Spool>,
    pub answers: HashMap<String, EffectResult>,
}

impl LocalEffectRunner<'_> {
    async fn perform_effect(&self, idempotency_key: String, effect: Effect) -> Result<EffectResult> {
        match effect {
            Effect::Http(request) => {
                let result = self.sender.send_request(build_rule_request(idempotency_key, request, self.config)).await;
                let response = result.map_err(|failure| anyhow!(failure.error))?;
                let error = response.to_failure().map(|failure| failure.error);
                Ok(EffectResult { error, content_type: response.content_type, body: Some(response.body.into()) })
            }
            Effect::Enqueue(queue) => {
                self.spool.context("it needs --spool")?.enqueue_file(self.file, &queue)?;
                Ok(EffectResult::default())
            }
            _ => bail!("it needs a running headsync: put these rules in its [router]"),
        }
    }
}

#[async_trait]
impl EffectRunner for LocalEffectRunner<'_> {
    /// A failed effect is an answer that the rules can test.
    type Error = Infallible;

    fn get_effect_result(&mut self, key: &str) -> Option<EffectResult> {
        self.answers.get(key).cloned()
    }

    async fn run_effect(&mut self, key: String, effect: Effect) -> Result<(), Infallible> {
        let answer = match self.perform_effect(key.clone(), effect).await {
            Ok(answer) => answer,
            Err(error) => EffectResult { error: Some(format!("{error:#}")), ..EffectResult::default() },
        };
        self.answers.insert(key, answer);
        Ok(())
    }
}
