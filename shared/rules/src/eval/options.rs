//! The caller's inputs to an evaluation.

use crate::effect::{Effect, EffectResult};

/// Returns the result of an effect, or `None` if it has none yet. Called in evaluation order.
pub type EffectResolver<'a> = &'a mut dyn FnMut(&Effect) -> Option<EffectResult>;

pub struct EvaluationOptions<'a> {
    pub queue_name: &'a str,
    pub is_dry_run: bool,
    /// Whether to fill the outcome's `trace`.
    pub is_trace_enabled: bool,
    /// Values that are masked in all output, in addition to those that `SECRET` adds.
    pub secrets: &'a [String],
    /// Returns the value of an environment variable.
    pub get_variable: &'a dyn Fn(&str) -> Option<String>,
    pub resolve_effect: EffectResolver<'a>,
}
