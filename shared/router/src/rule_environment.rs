//! The secrets that rules read, and the masking of secrets in their output.

use std::collections::HashMap;
use std::sync::Arc;

use headsync_config::Config;
use headsync_model::{Failure, truncate_text};
use headsync_rules::{OutputLine, Rules, Webhook};
use headsync_targets::RuleSecrets;

use crate::delivery::Delivery;
use crate::executor::RuleInput;

const MAX_OUTPUT_BYTES: usize = 2000;

/// How much of a text is searched for secrets. It far exceeds what is shown, so truncation cannot split a secret.
pub(crate) const MAX_MASKED_BYTES: usize = 16 << 10;

pub(crate) struct RuleEnvironment(pub Arc<dyn RuleSecrets>);

/// A parsed webhook, with the rules and their variables.
pub(crate) struct PreparedEvent<'a> {
    rules: &'a Rules,
    webhook: Webhook,
    variables: HashMap<String, String>,
}

impl PreparedEvent<'_> {
    pub fn build_input<'a>(&'a self, queue: &'a str) -> RuleInput<'a> {
        RuleInput { rules: self.rules, queue, webhook: &self.webhook, variables: self.variables.clone() }
    }
}

impl RuleEnvironment {
    pub async fn prepare_event<'a>(
        &self,
        config: &'a Config,
        delivery: &Delivery,
    ) -> Result<PreparedEvent<'a>, Failure> {
        let rules = config.rules.as_deref().ok_or_else(|| Failure::permanent("the configuration has no [router]"))?;
        let mut variables = HashMap::new();
        for name in rules.get_variable_names() {
            if let Some(value) = self.0.get_variable(name).await? {
                variables.insert(name.to_owned(), value);
            }
        }
        Ok(PreparedEvent { rules, webhook: delivery.parse().map_err(Failure::permanent)?, variables })
    }

    /// Masks every configured secret in `text`, and truncates the result.
    pub fn mask_text(&self, text: &str) -> String {
        truncate_text(&self.0.mask_secrets(&text[..text.floor_char_boundary(MAX_MASKED_BYTES)]))
    }

    /// The masked start of an evaluation's output, with a line for each entry.
    pub fn summarize_output(&self, output: &[OutputLine]) -> String {
        let characters = list_output_lines(output).flat_map(|line| std::iter::once('\n').chain(line.chars()));
        let start: String = characters.skip(1).take(MAX_MASKED_BYTES).collect();
        let mut masked = self.0.mask_secrets(&start);
        masked.truncate(masked.floor_char_boundary(MAX_OUTPUT_BYTES));
        masked
    }
}

pub(crate) fn list_output_lines(output: &[OutputLine]) -> impl Iterator<Item = &str> {
    output.iter().map(|(OutputLine::Log(text) | OutputLine::Response(text) | OutputLine::Warning(text))| text.as_str())
}
