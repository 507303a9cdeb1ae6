//! Runs rules to completion, for both the service and `headsync route`.
//!
//! Evaluation performs no I/O: it stops at the first effect that has no result. The executor runs
//! that effect and evaluates again from the start.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use headsync_config::Config;
use headsync_rules::{
    DestinationUrl, Effect, EffectResolver, EffectResult, EvaluationOptions, EvaluationResult, HttpEffect, Rules,
    StopReason, Webhook,
};
use headsync_targets::{Destination, OutboundRequest};
use http::Method;

use crate::effect_keys::{EffectKeys, compute_digest, compute_effect_digest};

/// The timeout of one request, which the language defines.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_mins(1);

pub struct RuleInput<'a> {
    pub rules: &'a Rules,
    pub queue: &'a str,
    pub webhook: &'a Webhook,
    /// The values of the rules' `${env.NAME}` macros.
    pub variables: HashMap<String, String>,
}

#[derive(Clone, Copy, Default)]
pub struct ExecutionOptions<'a> {
    /// Included in every effect key, for a caller whose keys are not already unique to one event.
    pub key_scope: Option<&'a str>,
    /// No effect runs.
    pub is_dry: bool,
    pub is_traced: bool,
}

#[async_trait]
pub trait EffectRunner: Send {
    type Error;

    /// Returns `None` if the effect with `key` has not run.
    fn get_effect_result(&mut self, key: &str) -> Option<EffectResult>;

    /// After `Ok`, [`Self::get_effect_result`] must return a result for `key`.
    async fn run_effect(&mut self, key: String, effect: Effect) -> Result<(), Self::Error>;
}

impl RuleInput<'_> {
    /// Evaluates with a trace, and without effects.
    pub fn evaluate_dry(&self) -> EvaluationResult {
        self.evaluate(ExecutionOptions { key_scope: None, is_dry: true, is_traced: true }, &mut |_| None)
    }

    pub(crate) fn evaluate(&self, options: ExecutionOptions, get_effect_result: EffectResolver) -> EvaluationResult {
        let get_variable = |name: &str| self.variables.get(name).cloned();
        let secrets = self.rules.collect_secrets(get_variable);
        let context = EvaluationOptions {
            queue_name: self.queue,
            is_dry_run: options.is_dry,
            is_trace_enabled: options.is_traced,
            secrets: &secrets,
            get_variable: &get_variable,
            resolve_effect: get_effect_result,
        };
        self.rules.evaluate(self.webhook, context)
    }
}

/// The result never ends in [`End::Needs`].
pub async fn execute_rules<R: EffectRunner>(
    input: &RuleInput<'_>,
    options: ExecutionOptions<'_>,
    runner: &mut R,
) -> Result<EvaluationResult, R::Error> {
    // Every evaluation reaches the same effects in the same order, so each body is hashed only once.
    let mut keys = Vec::new();
    let mut key_allocator = EffectKeys::default();
    loop {
        let mut effect_count = 0;
        let outcome = input.evaluate(options, &mut |effect| {
            if effect_count == keys.len() {
                let mut digest = compute_effect_digest(effect);
                if let Some(scope) = options.key_scope {
                    digest = compute_digest(&[scope, &digest]);
                }
                keys.push(key_allocator.allocate_key(&digest));
            }
            effect_count += 1;
            runner.get_effect_result(&keys[effect_count - 1])
        });
        let StopReason::PendingEffect(effect) = outcome.stop_reason else { return Ok(outcome) };
        runner.run_effect(keys[effect_count - 1].clone(), *effect).await?;
    }
}

pub fn build_rule_request(idempotency_key: String, request: HttpEffect, config: &Config) -> OutboundRequest {
    let HttpEffect {
        method, destination: DestinationUrl { url, has_untrusted_host: is_supplied }, headers, body, ..
    } = request;
    OutboundRequest {
        idempotency_key,
        method: Method::from_bytes(method.as_str().as_bytes()).unwrap_or_default(),
        destination: Destination::from_url(url, is_supplied, config),
        headers,
        body: body.as_bytes().into(),
        signing_secret: config.router.as_ref().and_then(|router| router.secret.clone()),
        timeout: REQUEST_TIMEOUT,
        reads_response_body: true,
    }
}
