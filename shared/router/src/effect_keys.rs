//! Idempotency keys for the effects of one evaluation.
//!
//! A key consists of the effect's digest and the number of equal effects before it, so it stays the
//! same if the surrounding rules change between two attempts.

use std::collections::HashMap;

use headsync_rules::Effect;
use sha2::{Digest, Sha256};

#[derive(Default)]
pub(crate) struct EffectKeys {
    counts_by_digest: HashMap<String, u32>,
}

impl EffectKeys {
    pub fn allocate_key(&mut self, digest: &str) -> String {
        let index = self.counts_by_digest.entry(digest.into()).and_modify(|count| *count += 1).or_default();
        format!("{digest}{index}")
    }
}

/// Excludes headers, so that a request keeps its key when a token in them is rotated.
pub(crate) fn compute_effect_digest(effect: &Effect) -> String {
    compute_digest(&match effect {
        Effect::Http(request) => [request.method.as_str(), request.destination.url.as_str(), &request.body],
        Effect::Enqueue(queue) => ["ENQUEUE", queue, ""],
        Effect::Debounce(link) => ["DEBOUNCE", link.url.as_str(), ""],
        Effect::DebounceNamed(name) => ["DEBOUNCE", name, ""],
        Effect::Trigger { site, id } => ["TRIGGER", site, id.as_deref().unwrap_or_default()],
    })
}

pub(crate) fn compute_digest(parts: &[&str]) -> String {
    let hash = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0]));
    hex::encode(&hash.finalize()[..8])
}
