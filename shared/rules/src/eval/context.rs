//! What every directive uses: variables, output, the step budget and the caller's effect results.

use std::cell::{Cell, RefCell};

use crate::ast::{Text, TextPart};
use crate::effect::{Effect, EffectResult};
use crate::eval::options::EvaluationOptions;
use crate::eval::outcome::{EvaluationResult, OutputLine, StopReason};
use crate::eval::state::State;
use crate::text::{TrackedText, Trust};
use crate::webhook::Webhook;

/// A directive costs one step. Building or searching text costs one step per `*_BYTES_PER_STEP` bytes.
const MAX_STEP_COUNT: usize = 4_000_000;
pub(super) const BUILT_BYTES_PER_STEP: usize = 32;
pub(super) const SEARCHED_BYTES_PER_STEP: usize = 1024;
pub(super) const REGEX_BYTES_PER_STEP: usize = 4;
const STEPS_PER_OUTPUT_LINE: usize = 8;

const MAX_EFFECT_COUNT: usize = 100;

/// `${env.NAME}` cannot read a variable whose name starts with one of these.
const AWS_CREDENTIAL_PREFIXES: [&str; 6] = [
    "AWS_ACCESS_KEY",
    "AWS_SECRET_",
    "AWS_SESSION_TOKEN",
    "AWS_SECURITY_TOKEN",
    "AWS_CONTAINER_",
    "AWS_LAMBDA_METADATA",
];

/// True, false, or no value.
pub(super) type TruthValue = Option<bool>;

/// Unwinds the interpreter.
pub(super) enum Interrupt {
    /// `EXIT`, which only `REENTER COPY` catches.
    Exit,
    Stop(StopReason),
}

pub(super) type EvalResult<T = TruthValue> = Result<T, Interrupt>;

/// The name of a macro that has no value.
pub(super) struct MissingMacro(String);

pub(super) struct Context<'a> {
    options: EvaluationOptions<'a>,
    pub state: State,
    /// The line of the current directive, for messages.
    pub line_number: usize,
    /// The errors of the failed effects that no fallback has handled.
    pub failures: Vec<String>,
    /// How many times the webhook was delivered or enqueued. A fallback handles failures only if it raises this.
    pub delivery_count: usize,
    effect_count: usize,
    step_count: Cell<usize>,
    output: RefCell<Vec<OutputLine>>,
    trace: Vec<(usize, TruthValue)>,
}

impl<'a> Context<'a> {
    pub fn new(webhook: &Webhook, options: EvaluationOptions<'a>) -> Self {
        let mut state = State { incoming: webhook.into(), is_dry_run: options.is_dry_run, ..State::default() };
        for secret in options.secrets {
            state.add_secret(secret.clone());
        }
        Self {
            options,
            state,
            line_number: 0,
            failures: Vec::new(),
            delivery_count: 0,
            effect_count: 0,
            step_count: Cell::new(0),
            output: RefCell::default(),
            trace: Vec::new(),
        }
    }

    pub fn into_evaluation(self, stop_reason: StopReason) -> EvaluationResult {
        EvaluationResult {
            stop_reason,
            is_consumed: self.state.is_consumed,
            failure: self.failures.into_iter().next(),
            output: self.output.into_inner(),
            trace: self.trace,
        }
    }

    pub fn record_trace(&mut self, line_number: usize, truth: TruthValue) {
        if self.options.is_trace_enabled {
            self.trace.push((line_number, truth));
        }
    }

    /// Returns `None`, and prints a warning, if a macro has no value.
    pub fn expand_text<'t>(&'t self, text: &'t Text) -> EvalResult<Option<TrackedText<'t>>> {
        match self.try_expand_text(text)? {
            Ok(expanded) => Ok(Some(expanded)),
            Err(MissingMacro(name)) => {
                self.print_warning(&format!("${{{name}}} is missing"));
                Ok(None)
            }
        }
    }

    pub fn expand_to_owned(&self, text: &Text) -> EvalResult<Option<TrackedText<'static>>> {
        Ok(self.expand_text(text)?.map(TrackedText::into_owned))
    }

    /// Whitespace is collapsed only in a text of several parts.
    pub fn try_expand_text<'t>(&'t self, Text(parts): &'t Text) -> EvalResult<Result<TrackedText<'t>, MissingMacro>> {
        let mut expanded = TrackedText::default();
        for part in parts {
            let value = self.expand_part(part);
            self.charge_steps(
                value.as_ref().map_or(0, |value| value.text.len() / BUILT_BYTES_PER_STEP + value.count_ranges()),
            )?;
            match value {
                Ok(value) if parts.len() > 1 => expanded.push_collapsed(&value),
                result => return Ok(result),
            }
        }
        Ok(Ok(expanded))
    }

    fn expand_part<'t>(&'t self, part: &'t TextPart) -> Result<TrackedText<'t>, MissingMacro> {
        match part {
            TextPart::Literal(literal) => Ok(TrackedText::new(literal, Trust::Trusted)),
            TextPart::Macro { name, keys } => {
                self.state.resolve_macro(name, keys).ok_or_else(|| MissingMacro(name.clone()))
            }
            TextPart::Env(name) => {
                let is_aws_credential = AWS_CREDENTIAL_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
                let value = if is_aws_credential { None } else { (self.options.get_variable)(name) };
                let value = value.ok_or_else(|| MissingMacro(format!("env.{name}")))?;
                Ok(TrackedText::new(value, Trust::Trusted))
            }
        }
    }

    pub fn print_line(&self, create_line: fn(String) -> OutputLine, text: String) -> EvalResult<()> {
        let masking_steps = self.state.secrets.len() * (1 + text.len() / BUILT_BYTES_PER_STEP);
        self.charge_steps(STEPS_PER_OUTPUT_LINE + masking_steps)?;
        self.output.borrow_mut().push(create_line(self.state.mask_secrets(text)));
        Ok(())
    }

    pub fn print_warning(&self, message: &str) {
        // If this exceeds the step budget, the next `charge_steps` aborts the evaluation.
        _ = self.print_line(OutputLine::Warning, format!("line {}: {message}", self.line_number));
    }

    pub fn charge_steps(&self, step_count: usize) -> EvalResult<()> {
        self.step_count.set(self.step_count.get().saturating_add(step_count));
        if self.step_count.get() > MAX_STEP_COUNT {
            return self.abort(&format!("the rules take more than {MAX_STEP_COUNT} steps"));
        }
        Ok(())
    }

    pub fn abort<T>(&self, message: &str) -> EvalResult<T> {
        Err(Interrupt::Stop(StopReason::Aborted(format!("line {}: {message}", self.line_number))))
    }

    /// Marks the webhook as consumed. A dry run does not count as a delivery.
    pub fn record_delivery(&mut self) {
        self.state.is_consumed = true;
        if !self.state.is_dry_run {
            self.delivery_count += 1;
        }
    }

    /// Records that `action` failed, and returns the truth value of a failed action.
    pub fn record_failure(&mut self, action: &str, error: &str) -> TruthValue {
        self.print_warning(&format!("{action}: {error}"));
        self.failures.push(self.state.mask_secrets(format!("line {}: {action}: {error}", self.line_number)));
        Some(false)
    }

    /// Stops the evaluation if the caller has no result for `effect` yet.
    pub fn resolve_effect(&mut self, effect: Effect) -> EvalResult<EffectResult> {
        self.effect_count += 1;
        if self.effect_count > MAX_EFFECT_COUNT {
            return self.abort(&format!("the rules make more than {MAX_EFFECT_COUNT} requests"));
        }
        (self.options.resolve_effect)(&effect)
            .ok_or_else(|| Interrupt::Stop(StopReason::PendingEffect(Box::new(effect))))
    }
}
