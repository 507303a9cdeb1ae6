//! The result of an evaluation.

use crate::effect::Effect;

#[derive(Debug, Default, PartialEq)]
pub struct EvaluationResult {
    pub stop_reason: StopReason,
    pub is_consumed: bool,
    /// The error of the first failed effect that no fallback handled.
    pub failure: Option<String>,
    pub output: Vec<OutputLine>,
    /// The line number and truth value of each directive, in order of completion.
    pub trace: Vec<(usize, Option<bool>)>,
}

#[derive(Debug, Default, PartialEq)]
pub enum StopReason {
    #[default]
    Finished,
    /// The caller must perform this effect and evaluate again.
    PendingEffect(Box<Effect>),
    /// A limit was exceeded, or the queue is not declared.
    Aborted(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum OutputLine {
    Log(String),
    Response(String),
    Warning(String),
}
