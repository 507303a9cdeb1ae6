//! Converts text that is written for a terminal into spans, for a page that has controls in place of commands.

use headsync_model::Sha;

use super::text::Explanation;

#[derive(Clone, Debug, PartialEq)]
pub enum Span {
    Text(String),
    /// A name or a setting.
    Code(String),
    /// Replaces a command.
    Action(SuggestedAction),
}

/// The equivalent of a `headsync` command. It applies to the explained rollout.
#[derive(Clone, Debug, PartialEq)]
pub enum SuggestedAction {
    Resume,
    Redeploy,
    Cancel,
    Sweep,
    CheckSources,
    Approve { commit: Sha },
    Pin { commit: Sha },
    RetryDeadLetter { id: String },
    OpenSite { site: String },
}

impl SuggestedAction {
    pub fn format_label(&self) -> String {
        match self {
            Self::Resume => format_command_label("resume"),
            Self::Redeploy => format_command_label("redeploy"),
            Self::Cancel => format_command_label("cancel"),
            Self::Sweep => format_command_label("sweep"),
            Self::CheckSources => format_command_label("doctor"),
            Self::Approve { .. } => format_command_label("approve"),
            Self::Pin { .. } => format_command_label("pin"),
            Self::RetryDeadLetter { .. } => format_command_label("dead retry"),
            Self::OpenSite { site } => format!("The page of {site}"),
        }
    }

    /// `command` omits the program's name. `blocked_commit` is the commit that it abbreviates, if any.
    fn parse(command: &str, blocked_commit: Option<&Sha>) -> Option<Self> {
        Some(match command.split(' ').collect::<Vec<_>>()[..] {
            ["resume", ..] => Self::Resume,
            ["redeploy", ..] => Self::Redeploy,
            ["cancel", ..] => Self::Cancel,
            ["sweep"] => Self::Sweep,
            ["doctor"] => Self::CheckSources,
            ["approve", ..] => Self::Approve { commit: blocked_commit?.clone() },
            ["pin", ..] => Self::Pin { commit: blocked_commit?.clone() },
            ["dead", "retry", id] => Self::RetryDeadLetter { id: id.into() },
            ["why", site, ..] => Self::OpenSite { site: site.into() },
            _ => return None,
        })
    }
}

/// An [`Explanation`] without backticks and commands.
#[derive(Clone, Debug, PartialEq)]
pub struct StructuredExplanation {
    pub sentences: Vec<Vec<Span>>,
    pub next_step: Vec<Span>,
    /// The first action of `next_step`, except for one that overrides the site's policy.
    pub action: Option<SuggestedAction>,
}

impl Explanation {
    pub fn to_structured(&self) -> StructuredExplanation {
        // Only `next_step` yields actions, because the sentences quote reasons and errors that anybody can write.
        let blocked_commit = self.blocks.first().map(|block| &block.sha);
        let next_step = split_spans(&self.next_step, |command| SuggestedAction::parse(command, blocked_commit));
        let action = next_step.iter().find_map(|span| match span {
            Span::Action(action) if !matches!(action, SuggestedAction::Pin { .. }) => Some(action.clone()),
            _ => None,
        });
        StructuredExplanation {
            sentences: self.sentences.iter().map(|text| parse_spans(text)).collect(),
            next_step,
            action,
        }
    }
}

/// Splits `text` at its pairs of backticks. A `headsync` command becomes the name of its control, as plain text.
pub fn parse_spans(text: &str) -> Vec<Span> {
    split_spans(text, |_| None)
}

fn split_spans(mut text: &str, parse_action: impl Fn(&str) -> Option<SuggestedAction>) -> Vec<Span> {
    let mut spans = Vec::new();
    while let Some((before, rest)) = text.split_once('`')
        && let Some((code, after)) = rest.split_once('`')
    {
        if let Some(command) = code.strip_prefix("headsync ") {
            spans.push(Span::Text(replace_final_verb(before)));
            spans.push(parse_action(command).map_or_else(|| Span::Text(format_command_label(command)), Span::Action));
        } else {
            spans.extend([Span::Text(before.into()), Span::Code(code.into())]);
        }
        text = after;
    }
    spans.push(Span::Text(text.into()));
    spans.retain(|span| !matches!(span, Span::Text(text) | Span::Code(text) if text.is_empty()));
    spans
}

/// A command is run, and a control is used.
fn replace_final_verb(text: &str) -> String {
    let replace_suffix = |(old, new)| text.strip_suffix(old).map(|start: &str| format!("{start}{new}"));
    [("Run ", "Use "), (" run ", " use ")].into_iter().find_map(replace_suffix).unwrap_or_else(|| text.into())
}

/// The name of the control for `command`, which omits the program's name.
fn format_command_label(command: &str) -> String {
    let mut words = command.split(' ');
    let mut label = match words.next().unwrap_or_default() {
        "doctor" => "source health",
        "dead" if words.next() == Some("retry") => "retry",
        "dead" => "dead letters",
        name => name,
    }
    .to_owned();
    if let Some(initial) = label.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    label
}
