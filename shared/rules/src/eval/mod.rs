//! Evaluation: three-valued logic over clauses, with bounded depth and work.

mod action;
mod condition;
mod context;
mod destination;
mod http;
mod interpreter;
mod options;
mod outcome;
mod state;

pub(crate) use interpreter::evaluate_program;
pub use options::{EffectResolver, EvaluationOptions};
pub use outcome::{EvaluationResult, OutputLine, StopReason};
