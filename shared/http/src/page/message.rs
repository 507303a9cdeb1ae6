//! Renders headsync's own errors and sentences, which are worded for a terminal.

use headsync_app::{RolloutSelector, Span, SuggestedAction, parse_spans};
use maud::{Markup, html};

use super::links::build_site_url;

/// A message of more bytes is collapsed.
const MAX_INLINE_LENGTH: usize = 240;

/// Not for text that a user wrote, such as a commit message, which must be shown unchanged.
pub(super) fn render_message(message: &str) -> Markup {
    collapse_long_text(render_spans(&parse_spans(message), &RolloutSelector::default()), message.len())
}

/// The style sheet shows only the first lines of the `summary` until the element is open.
pub(super) fn collapse_long_text(text: Markup, length: usize) -> Markup {
    if length <= MAX_INLINE_LENGTH {
        return text;
    }
    html! { details.long-text { summary { span { (text) } } } }
}

/// A link to another site keeps the repo of `selector`.
pub(super) fn render_spans(spans: &[Span], selector: &RolloutSelector) -> Markup {
    html! {
        @for span in spans {
            @match span {
                Span::Text(text) => { (text) }
                Span::Code(text) => { code { (text) } }
                Span::Action(action) => {
                    @match action {
                        SuggestedAction::OpenSite { site } => {
                            a href=(build_site_url(site, selector)) { (action.format_label()) }
                        }
                        SuggestedAction::CheckSources => { a href="./#health" { (action.format_label()) } }
                        _ => { strong { (action.format_label()) } }
                    }
                }
            }
        }
    }
}
