//! Evaluates tests.

use std::borrow::Cow;

use crate::ast::{Operator, Predicate};
use crate::eval::context::{BUILT_BYTES_PER_STEP, Context, EvalResult, REGEX_BYTES_PER_STEP, SEARCHED_BYTES_PER_STEP};
use crate::json::{Json, JsonType};

pub(super) fn evaluate_test(context: &Context, test: &Predicate) -> EvalResult<bool> {
    Ok(match test {
        Predicate::True => true,
        Predicate::Null(text) => context.try_expand_text(text)?.is_err(),
        Predicate::Is(path, expected_type) => {
            context.state.get_value(path).map_or(JsonType::Null, Json::get_type) == *expected_type
        }
        Predicate::Matches(subject, regex) => {
            let Some(subject) = context.state.render_subject(subject) else { return Ok(false) };
            context.charge_steps(subject.text.len() / REGEX_BYTES_PER_STEP)?;
            regex.is_match(&subject.text)
        }
        Predicate::Compare(subject, operator, operand) => {
            let subject = context.state.render_subject(subject);
            let operand = context.expand_text(operand)?;
            let (Some(subject), Some(operand)) = (subject, operand) else { return Ok(false) };
            let bytes_per_step = match subject.text {
                Cow::Owned(_) => BUILT_BYTES_PER_STEP,
                Cow::Borrowed(_) => SEARCHED_BYTES_PER_STEP,
            };
            context.charge_steps(subject.text.len() / bytes_per_step)?;
            match operator {
                Operator::Equals => subject.text == operand.text,
                Operator::Contains => subject.text.contains(&*operand.text),
                Operator::StartsWith => subject.text.starts_with(&*operand.text),
                Operator::EndsWith => subject.text.ends_with(&*operand.text),
            }
        }
    })
}
