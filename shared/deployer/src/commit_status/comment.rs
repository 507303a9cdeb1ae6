//! The pull request comment that shows a preview's state and link.

use headsync_config::{Escaping, Site};
use headsync_model::{Payload, Sha};
use serde::{Deserialize, Serialize};

use crate::link::sanitize_link;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PreviewState {
    Deploying,
    Live,
    Triggered,
    Failed,
    Stopped,
    RemovalFailed,
    Removed,
}

/// What the comment reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PreviewSummary {
    /// Increases with every change, so that an update that is delivered late is discarded.
    pub version: u64,
    pub state: PreviewState,
    pub commit: Sha,
    /// The hash of the site's link template, whose change also requires an edit.
    pub link_hash: u32,
}

/// Starts the comment, and identifies it among the comments of the pull request.
pub(super) fn format_marker(site_name: &str) -> String {
    format!("<!-- headsync preview {site_name} -->")
}

/// The comment as Markdown. `payload` has the values for the site's link template.
///
/// It has no error text, because a comment can be public. A branch name appears only percent-encoded in the link.
pub fn format_comment(site: &Site, state: PreviewState, payload: &Payload) -> String {
    let description = match state {
        PreviewState::Deploying => "Deploying",
        PreviewState::Live => "Live",
        PreviewState::Triggered => "Handed to the builder",
        PreviewState::Failed => "The deploy failed",
        PreviewState::Stopped => "Stopped before it went live",
        PreviewState::RemovalFailed => "The teardown failed",
        PreviewState::Removed => "Removed",
    };
    let mut body = format!("{}\nPreview of `{}`: **{description}**", format_marker(&site.name), site.name);
    if state == PreviewState::Removed {
        return body;
    }
    body += &format!(" (`{}`)", payload.sha.as_short_str());
    // A parsed URL has no space and no angle bracket, so it cannot end the autolink.
    if let Some(url) = site.get_preview_url().and_then(|url| sanitize_link(&url.render_payload(payload, Escaping::Url)))
    {
        body += &format!("\n\n<{url}>");
    }
    body
}
