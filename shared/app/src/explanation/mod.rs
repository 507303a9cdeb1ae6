//! `headsync why`: explains why a site is or is not live, and what to do next.

mod explainer;
mod policy_text;
mod rollout_text;
mod site_text;
mod spans;
#[cfg(test)]
mod tests;
mod text;

pub use explainer::Explainer;
pub(crate) use policy_text::list_blocks_by_commit;
pub use spans::{Span, StructuredExplanation, SuggestedAction, parse_spans};
pub use text::Explanation;
