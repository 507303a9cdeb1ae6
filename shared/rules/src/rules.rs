//! The public interface to the parser and the interpreter.

use crate::ast::Program;
use crate::eval::{EvaluationOptions, EvaluationResult, evaluate_program};
use crate::parse::{Strictness, SyntaxError, normalize_source, parse_program};
use crate::retention::Retention;
use crate::webhook::Webhook;

/// A shorter variable value is not a credential, and masking it would corrupt unrelated output.
const MIN_SECRET_BYTES: usize = 8;

/// A parsed rules file.
#[derive(Debug)]
pub struct Rules {
    program: Program,
}

impl Rules {
    pub fn parse(source: &str) -> Result<Self, SyntaxError> {
        Ok(Self { program: parse_program(source, Strictness::Strict)? })
    }

    /// Parses rules that are already in use, skipping the checks that storage format 1 did not make.
    pub fn parse_stored(source: &str) -> Result<Self, SyntaxError> {
        Ok(Self { program: parse_program(source, Strictness::Lenient)? })
    }

    /// Returns `source` in the form that is parsed and that line numbers refer to.
    pub fn normalize_source(source: &str) -> String {
        normalize_source(source)
    }

    /// Returns the names of the declared queues.
    pub fn get_queue_names(&self) -> impl Iterator<Item = &str> {
        self.program.queues.keys().map(String::as_str)
    }

    pub fn get_retention(&self, queue_name: &str) -> Option<Retention> {
        self.program.queues.get(queue_name)?.retention
    }

    /// Returns the names of the environment variables that the rules read.
    pub fn get_variable_names(&self) -> impl Iterator<Item = &str> {
        self.program.variable_names.iter().map(String::as_str)
    }

    /// Returns the values of the environment variables that the rules read, for [`Setting::secrets`].
    pub fn collect_secrets(&self, get_variable: impl Fn(&str) -> Option<String>) -> Vec<String> {
        self.get_variable_names().filter_map(get_variable).filter(|value| value.len() >= MIN_SECRET_BYTES).collect()
    }

    pub fn evaluate(&self, webhook: &Webhook, options: EvaluationOptions) -> EvaluationResult {
        evaluate_program(&self.program, webhook, options)
    }
}
