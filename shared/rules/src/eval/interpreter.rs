//! Control flow: sequences, clauses, fallbacks, loops and calls.

use crate::ast::{CaseArm, DEFAULT_QUEUE, Directive, DirectiveKind, Entry, HttpAction, Path, Program, Sequence, Text};
use crate::effect::Method;
use crate::eval::action::{run_debounce, run_enqueue, run_secret, run_set, run_set_header, run_trigger};
use crate::eval::condition::evaluate_test;
use crate::eval::context::{BUILT_BYTES_PER_STEP, Context, EvalResult, Interrupt};
use crate::eval::destination::resolve_destination;
use crate::eval::http::send_request;
use crate::eval::options::EvaluationOptions;
use crate::eval::outcome::{EvaluationResult, OutputLine, StopReason};
use crate::eval::state::Message;
use crate::json::Json;
use crate::text::{TrackedText, Trust};
use crate::webhook::Webhook;

const MAX_DIRECTIVE_DEPTH: usize = 400;
const MAX_CALL_DEPTH: usize = 100;

pub(crate) fn evaluate_program(program: &Program, webhook: &Webhook, options: EvaluationOptions) -> EvaluationResult {
    let queue_name = options.queue_name;
    let mut interpreter = Interpreter {
        program,
        context: Context::new(webhook, options),
        sequence_stack: vec![&program.top_level],
        active_reentries: Vec::new(),
        directive_depth: 0,
        call_depth: 0,
    };
    let stop_reason = match interpreter.run_queue(queue_name) {
        Err(Interrupt::Stop(stop_reason)) => stop_reason,
        Ok(_) | Err(Interrupt::Exit) => StopReason::Finished,
    };
    interpreter.context.into_evaluation(stop_reason)
}

struct Interpreter<'a, 'options> {
    program: &'a Program,
    context: Context<'options>,
    /// The executing sequences, outermost first. Their procedures can be called.
    sequence_stack: Vec<&'a Sequence>,
    /// The executing `REENTER` directives. Each is false if it is reached again.
    active_reentries: Vec<&'a Directive>,
    directive_depth: usize,
    call_depth: usize,
}

impl<'a> Interpreter<'a, '_> {
    fn run_queue(&mut self, name: &str) -> EvalResult {
        match self.program.queues.get(name) {
            Some(queue) => self.run_sequence(&queue.body),
            None if name == DEFAULT_QUEUE => self.run_sequence(&self.program.top_level),
            None => self.context.abort(&format!("the queue `{name}` is not declared")),
        }
    }

    fn run_sequence(&mut self, sequence: &'a Sequence) -> EvalResult {
        let outer_locals = if sequence.is_scope { Some(self.context.state.locals.clone()) } else { None };
        self.sequence_stack.push(sequence);
        let result = self.run_entries(&sequence.entries);
        self.sequence_stack.pop();
        if let Some(outer_locals) = outer_locals {
            self.context.state.locals.retain(|name| outer_locals.get(&[name]).is_some());
        }
        result
    }

    fn run_entries(&mut self, entries: &'a [Entry]) -> EvalResult {
        let first_failure_index = self.context.failures.len();
        let mut truth = None;
        for entry in entries {
            let entry_truth = match entry {
                Entry::Clause(clause) => self.run_clause(clause)?,
                Entry::Otherwise(_) if truth == Some(true) => None,
                Entry::Otherwise(directive) => {
                    self.run_fallback(first_failure_index, std::slice::from_ref(directive))?
                }
            };
            truth = truth.max(entry_truth);
        }
        Ok(truth)
    }

    fn run_clause(&mut self, clause: &'a [Directive]) -> EvalResult {
        let first_failure_index = self.context.failures.len();
        let mut truth = None;
        for (index, directive) in clause.iter().enumerate() {
            let directive_truth = self.run_directive(directive)?;
            if directive_truth == Some(false) {
                return Ok(Some(false));
            }
            // The directives after a true `nor` are the fallback for its failed alternatives.
            let is_nor = matches!(directive.kind, DirectiveKind::Or { is_negated: true, .. });
            if is_nor && directive_truth == Some(true) && first_failure_index < self.context.failures.len() {
                return Ok(self.run_fallback(first_failure_index, &clause[index + 1..])?.or(Some(true)));
            }
            truth = truth.max(directive_truth);
        }
        Ok(truth)
    }

    /// Runs `clause` as the fallback for the failures from `first_failure_index` on. They count as handled
    /// if `clause` delivers or enqueues the webhook. If it only logs or drops, they remain and are retried.
    fn run_fallback(&mut self, first_failure_index: usize, clause: &'a [Directive]) -> EvalResult {
        let failure_range = first_failure_index..self.context.failures.len();
        let previous_delivery_count = self.context.delivery_count;
        let result = self.run_clause(clause);
        if previous_delivery_count < self.context.delivery_count {
            self.context.failures.drain(failure_range);
        }
        result
    }

    fn run_directive(&mut self, directive: &'a Directive) -> EvalResult {
        self.context.line_number = directive.line;
        self.context.charge_steps(1)?;
        if self.directive_depth >= MAX_DIRECTIVE_DEPTH {
            return self.context.abort(&format!("blocks and calls are nested more than {MAX_DIRECTIVE_DEPTH} deep"));
        }
        self.directive_depth += 1;
        let result = self.dispatch_directive(directive);
        self.directive_depth -= 1;
        self.context.record_trace(directive.line, result.as_ref().ok().copied().flatten());
        result
    }

    fn dispatch_directive(&mut self, directive: &'a Directive) -> EvalResult {
        let context = &mut self.context;
        match &directive.kind {
            DirectiveKind::Predicate { is_negated, test } => Ok(Some(evaluate_test(context, test)? != *is_negated)),
            DirectiveKind::Block(sequence) => self.run_sequence(sequence),
            DirectiveKind::Or { is_negated, alternatives } => {
                Ok(self.run_alternatives(alternatives)?.map(|is_true| is_true != *is_negated))
            }
            DirectiveKind::Case { arms, otherwise } => self.run_case(arms, otherwise.as_deref()),
            DirectiveKind::Call(name) => self.call_procedure(name),
            // `DROP` is not a delivery, so as a fallback it does not handle a failed request.
            DirectiveKind::Drop => {
                context.state.is_consumed = true;
                Ok(None)
            }
            DirectiveKind::Dry => {
                context.state.is_dry_run = true;
                Ok(None)
            }
            DirectiveKind::Exit => Err(Interrupt::Exit),
            DirectiveKind::Secret(text) => run_secret(context, text),
            DirectiveKind::Log { text, chained_action } => self.run_log(text, chained_action.as_deref()),
            DirectiveKind::SetHeader(name, text) => run_set_header(context, name, text),
            DirectiveKind::Set { path, value_type, text } => run_set(context, path, *value_type, text),
            DirectiveKind::For { key_name, item_name, path, body } => {
                self.run_for(key_name.as_deref(), item_name, path, body)
            }
            DirectiveKind::Reenter { is_copy } => self.run_reenter(directive, *is_copy),
            DirectiveKind::Enqueue(queue_name) => run_enqueue(context, self.program, queue_name),
            DirectiveKind::Http(action) => self.run_http_action(action),
            DirectiveKind::Debounce(text) => run_debounce(context, text),
            DirectiveKind::Trigger { site, id } => run_trigger(context, site, id.as_ref()),
        }
    }

    fn run_alternatives(&mut self, alternatives: &'a [Directive]) -> EvalResult {
        let first_failure_index = self.context.failures.len();
        let mut truth = None;
        for alternative in alternatives {
            truth = truth.max(self.run_fallback(first_failure_index, std::slice::from_ref(alternative))?);
            if truth == Some(true) {
                break;
            }
        }
        Ok(truth)
    }

    fn run_case(&mut self, arms: &'a [CaseArm], otherwise: Option<&'a [Directive]>) -> EvalResult {
        let first_failure_index = self.context.failures.len();
        for arm in arms {
            if self.run_fallback(first_failure_index, &arm.condition)? == Some(true) {
                return self.run_fallback(first_failure_index, &arm.body);
            }
        }
        self.run_fallback(first_failure_index, otherwise.unwrap_or_default())
    }

    fn call_procedure(&mut self, name: &str) -> EvalResult {
        let Some(body) = self.sequence_stack.iter().rev().find_map(|sequence| sequence.procedures.get(name)) else {
            self.context.print_warning(&format!("no procedure is named `{name}`"));
            return Ok(Some(false));
        };
        if self.call_depth >= MAX_CALL_DEPTH {
            self.context.print_warning(&format!("CALL {name} exceeds the maximum call depth of {MAX_CALL_DEPTH}"));
            return Ok(Some(false));
        }
        self.call_depth += 1;
        let result = self.run_sequence(body);
        self.call_depth -= 1;
        result
    }

    fn run_log(&mut self, text: &Text, chained_action: Option<&'a Directive>) -> EvalResult {
        if let Some(message) = self.context.expand_text(text)? {
            self.context.print_line(OutputLine::Log, message.text.into_owned())?;
        }
        match chained_action {
            Some(action) => self.run_directive(action),
            None => Ok(None),
        }
    }

    fn run_for(&mut self, key_name: Option<&str>, item_name: &str, path: &Path, body: &'a Sequence) -> EvalResult {
        let Some(collection) = self.context.state.get_value(path).cloned() else { return Ok(Some(false)) };
        self.context.charge_steps(collection.get_source_length() / BUILT_BYTES_PER_STEP)?;
        if let Some(key_name) = key_name {
            let Some(members) = collection.get_members() else { return Ok(Some(false)) };
            for (key, value) in members {
                self.context.state.locals.set(&[key_name], Json::from_text(TrackedText::new(&**key, Trust::Untrusted)));
                self.run_iteration(item_name, value.clone(), body)?;
                self.context.state.locals.retain(|name| name != key_name);
            }
        } else {
            let Some(elements) = collection.iter_elements() else { return Ok(Some(false)) };
            for element in elements {
                self.run_iteration(item_name, element, body)?;
            }
        }
        Ok(None)
    }

    fn run_iteration(&mut self, item_name: &str, value: Json, body: &'a Sequence) -> EvalResult<()> {
        self.context.state.locals.set(&[item_name], value);
        self.run_sequence(body)?;
        self.context.state.locals.retain(|name| name != item_name);
        Ok(())
    }

    fn run_reenter(&mut self, directive: &'a Directive, is_copy: bool) -> EvalResult {
        if self.active_reentries.iter().any(|active| std::ptr::eq(*active, directive)) {
            return Ok(Some(false));
        }
        let saved_state = if is_copy { Some(self.context.state.clone()) } else { None };
        self.active_reentries.push(directive);
        let result = self.run_queue(DEFAULT_QUEUE);
        self.active_reentries.pop();
        let is_consumed = self.context.state.is_consumed;
        if let Some(saved_state) = saved_state {
            self.context.state = saved_state;
        }
        match result {
            Ok(_) => Ok(Some(is_consumed)),
            Err(Interrupt::Exit) if is_copy => Ok(Some(is_consumed)),
            Err(interrupt) => Err(interrupt),
        }
    }

    fn run_http_action(&mut self, action: &'a HttpAction) -> EvalResult {
        let Some(url) = self.context.expand_to_owned(&action.url)? else { return Ok(Some(false)) };
        let Some(destination) = resolve_destination(&self.context, &url) else { return Ok(Some(false)) };
        if self.context.state.is_dry_run {
            self.context.record_delivery();
            return Ok(Some(true));
        }
        let line_number = self.context.line_number;
        let Some(message) = self.build_message(action)? else { return Ok(Some(false)) };
        self.context.line_number = line_number;
        send_request(&mut self.context, action, destination, &message)
    }

    /// Returns `None` if the `WITH` block of `action` is false.
    fn build_message(&mut self, action: &'a HttpAction) -> EvalResult<Option<Message>> {
        let is_forward = action.is_copy || action.method == Method::Post && action.request_block.is_none();
        let initial_message = if is_forward { self.context.state.incoming.clone() } else { Message::default() };
        let Some(request_block) = &action.request_block else { return Ok(Some(initial_message)) };
        let saved_state = self.context.state.clone();
        let saved_delivery_count = self.context.delivery_count;
        self.context.state.draft = Some(initial_message);
        let result = self.run_sequence(request_block);
        self.context.delivery_count = saved_delivery_count;
        let draft = std::mem::replace(&mut self.context.state, saved_state).draft;
        Ok(if result? == Some(false) { None } else { draft })
    }
}
