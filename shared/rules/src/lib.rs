//! The routing language of webhook-router, with some additions. `docs/rules.md` describes it.
//!
//! Call [`Rules::parse`] once, then [`Rules::evaluate`] for each webhook. An evaluation does no I/O:
//! it stops at the first [`Effect`] that has no result yet. The caller performs that effect and
//! evaluates again with all results so far, so a retry repeats only the effects that failed.

mod ast;
mod effect;
mod eval;
mod headers;
mod json;
mod parse;
mod retention;
mod rules;
mod text;
mod webhook;

pub use ast::DEFAULT_QUEUE;
pub use effect::{DestinationUrl, Effect, EffectResult, HttpEffect, Method};
pub use eval::{EffectResolver, EvaluationOptions, EvaluationResult, OutputLine, StopReason};
pub use json::JsonError;
pub use parse::SyntaxError;
pub use retention::Retention;
pub use rules::Rules;
pub use webhook::{Webhook, WebhookParseError};
