//! The actions that contain no other directive and send no HTTP request.

use crate::ast::{Path, Program, Text};
use crate::effect::Effect;
use crate::eval::context::{BUILT_BYTES_PER_STEP, Context, EvalResult};
use crate::eval::destination::resolve_destination;
use crate::json::{ConvertError, JsonType, convert_text};
use crate::text::TrackedText;

pub(super) fn run_secret(context: &mut Context, text: &Text) -> EvalResult {
    if let Some(secret) = context.expand_to_owned(text)? {
        context.state.add_secret(secret.text.into_owned());
    }
    Ok(None)
}

pub(super) fn run_set_header(context: &mut Context, name: &str, text: &Text) -> EvalResult {
    let Some(value) = context.expand_to_owned(text)? else { return Ok(Some(false)) };
    context.state.get_outgoing_mut().set_header(name, value);
    Ok(None)
}

pub(super) fn run_set(context: &mut Context, path: &Path, value_type: Option<JsonType>, text: &Text) -> EvalResult {
    let is_null = value_type == Some(JsonType::Null);
    let text = if is_null { Some(TrackedText::default()) } else { context.expand_to_owned(text)? };
    let Some(text) = text else { return Ok(Some(false)) };
    let text_length = text.text.len();
    let value = match convert_text(text, value_type) {
        Ok(value) => value,
        Err(ConvertError::TypeMismatch) => return Ok(Some(false)),
        Err(ConvertError::LimitExceeded(message)) => return context.abort(&message),
    };
    context.charge_steps(value.get_source_length().saturating_sub(text_length) / BUILT_BYTES_PER_STEP)?;
    let Some(copied_count) = context.state.set_value(path, value) else { return Ok(Some(false)) };
    context.charge_steps(copied_count)?;
    Ok(None)
}

pub(super) fn run_enqueue(context: &mut Context, program: &Program, queue_name: &str) -> EvalResult {
    if !program.queues.contains_key(queue_name) {
        context.print_warning(&format!("no queue is named `{queue_name}`"));
        return Ok(Some(false));
    }
    if !context.state.is_dry_run {
        if let Some(error) = context.resolve_effect(Effect::Enqueue(queue_name.into()))?.error {
            return Ok(context.record_failure("ENQUEUE", &error));
        }
        context.delivery_count += 1;
    }
    Ok(Some(true))
}

pub(super) fn run_debounce(context: &mut Context, text: &Text) -> EvalResult {
    let Some(text) = context.expand_to_owned(text)? else { return Ok(Some(false)) };
    let effect = if text.text.contains(':') {
        let Some(destination) = resolve_destination(context, &text) else { return Ok(Some(false)) };
        Effect::Debounce(destination)
    } else {
        Effect::DebounceNamed(text.text.into())
    };
    deliver_webhook(context, "DEBOUNCE", effect)
}

pub(super) fn run_trigger(context: &mut Context, site: &Text, id: Option<&Text>) -> EvalResult {
    // Both texts are expanded before either is checked, so that each missing macro gets a warning.
    let expanded_id = match id {
        Some(id) => context.expand_to_owned(id)?,
        None => None,
    };
    let Some(site) = context.expand_to_owned(site)? else { return Ok(Some(false)) };
    if id.is_some() && expanded_id.is_none() {
        return Ok(Some(false));
    }
    let effect = Effect::Trigger { site: site.text.into(), id: expanded_id.map(|id| id.text.into()) };
    deliver_webhook(context, "TRIGGER", effect)
}

fn deliver_webhook(context: &mut Context, action: &str, effect: Effect) -> EvalResult {
    if !context.state.is_dry_run
        && let Some(error) = context.resolve_effect(effect)?.error
    {
        return Ok(context.record_failure(action, &error));
    }
    context.record_delivery();
    Ok(Some(true))
}
