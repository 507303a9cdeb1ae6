//! The bodies for Slack and Discord. Every value of an event is untrusted text, and is shown literally.

use headsync_config::NotificationType;
use serde_json::json;

use crate::event::Event;

/// Slack allows 3,000 characters in a section, and Discord 2,000 in a message. Both limits leave room for the markup.
const MAX_SLACK_BYTES: usize = 2900;
const MAX_DISCORD_BYTES: usize = 1800;

/// Discord's message flag that disables link previews.
const SUPPRESS_EMBEDS: u32 = 1 << 2;

/// Slack applies no markup and detects no links in a `plain_text` block. `text` is the fallback for push notifications.
pub(crate) fn format_slack_body(event: &Event) -> String {
    let get_entity = |character| match character {
        '&' => Some("&amp;"),
        '<' => Some("&lt;"),
        '>' => Some("&gt;"),
        _ => None,
    };
    let message = format!("{}\n{}", get_title(event.kind), format_fields(event));
    let text = escape_and_truncate(message.trim_end(), get_entity, MAX_SLACK_BYTES);
    let body = json!({
        "text": text,
        "mrkdwn": false,
        "unfurl_links": false,
        "unfurl_media": false,
        "blocks": [{ "type": "section", "text": { "type": "plain_text", "text": text, "emoji": false } }],
    });
    body.to_string()
}

/// Discord applies no markup and detects no links in a code block, which only a backtick can end.
pub(crate) fn format_discord_body(event: &Event) -> String {
    let replace_backtick = |character| (character == '`').then_some("'");
    let fields = escape_and_truncate(&format_fields(event), replace_backtick, MAX_DISCORD_BYTES);
    let content = format!("**{}**\n```\n{fields}\n```", get_title(event.kind));
    json!({ "content": content, "allowed_mentions": { "parse": [] }, "flags": SUPPRESS_EMBEDS }).to_string()
}

fn get_title(kind: NotificationType) -> &'static str {
    match kind {
        NotificationType::DeployStarted => "Deploy started",
        NotificationType::DeploySucceeded => "Deploy succeeded",
        NotificationType::DeployFailed => "Deploy failed",
        NotificationType::DeployRolledBack => "Deploy rolled back",
        NotificationType::ApprovalRequested => "Approval requested",
        NotificationType::SiteStale => "Site stale",
        NotificationType::SiteUnreachable => "Site unreachable",
        NotificationType::SiteDrifted => "Site drifted",
        NotificationType::SiteRecovered => "Site recovered",
        NotificationType::SourceFailing => "Source failing",
        NotificationType::SourceRecovered => "Source recovered",
        NotificationType::Test => "Test notification from headsync",
    }
}

/// One line for each field. The long fields are last, so that truncation removes only their ends.
fn format_fields(Event { data, .. }: &Event) -> String {
    let format_sites = |count: usize| format!("{count}, including {}", data.sites.join(", "));
    let fields = [
        ("Site", data.site.clone()),
        ("Source", data.source.clone().filter(|_| data.site.is_none())),
        ("Sites", data.site_count.map(format_sites)),
        ("Repo", data.repo.clone()),
        ("Pull request", data.pull_request.map(|number| number.to_string())),
        ("Commit", data.sha.as_ref().map(|sha| sha.as_short_str().to_owned())),
        ("Confirmed", (data.is_confirmed == Some(false)).then(|| "no".to_owned())),
        ("Recovered from", data.recovered_from.map(|kind| kind.as_str().to_owned())),
        ("Ref", data.git_ref.clone()),
        ("Error", data.error.clone()),
        ("Detail", data.detail.clone()),
        ("Build", data.url.clone()),
    ];
    let format_line =
        |(label, value): (_, Option<String>)| Some(format!("{label}: {}", value?.replace(is_layout_control, " ")));
    fields.into_iter().filter_map(format_line).collect::<Vec<_>>().join("\n")
}

/// Line breaks and bidirectional overrides, with which a value could imitate another field.
fn is_layout_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Truncates after `max_bytes` of escaped text, and never within an escape sequence.
fn escape_and_truncate(text: &str, get_escape: impl Fn(char) -> Option<&'static str>, max_bytes: usize) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if escaped.len() >= max_bytes {
            escaped.push('…');
            break;
        }
        match get_escape(character) {
            Some(sequence) => escaped.push_str(sequence),
            None => escaped.push(character),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::Value;

    use super::*;
    use crate::event::EventData;

    const MARKUP: &str = "<!channel> <https://a.example|b> @everyone ``` [c](https://a.example) &\nSite: other";

    fn format_body(format: fn(&Event) -> String, error: &str) -> Value {
        let data = EventData { site: Some("docs".into()), error: Some(error.into()), ..EventData::default() };
        let event = Event::new(NotificationType::DeployFailed, "", data, Timestamp::UNIX_EPOCH);
        serde_json::from_str(&format(&event)).unwrap()
    }

    #[test]
    fn slack_body_escapes_control_sequences_in_plain_text() {
        let body = format_body(format_slack_body, MARKUP);
        let expected = "Deploy failed\nSite: docs\nError: &lt;!channel&gt; &lt;https://a.example|b&gt; @everyone ``` \
                        [c](https://a.example) &amp; Site: other";
        assert_eq!(body["blocks"][0]["text"], json!({ "type": "plain_text", "text": expected, "emoji": false }));
        assert_eq!((&body["text"], &body["mrkdwn"]), (&json!(expected), &json!(false)));
    }

    #[test]
    fn discord_body_keeps_values_in_one_code_block_and_allows_no_mentions() {
        let body = format_body(format_discord_body, MARKUP);
        let expected = "**Deploy failed**\n```\nSite: docs\nError: <!channel> <https://a.example|b> @everyone ''' \
                        [c](https://a.example) & Site: other\n```";
        assert_eq!(body, json!({ "content": expected, "allowed_mentions": { "parse": [] }, "flags": 4 }));
    }

    #[test]
    fn long_text_is_truncated_within_the_limits() {
        let error = "&".repeat(5000);
        let slack_text = format_body(format_slack_body, &error)["text"].as_str().unwrap().to_owned();
        assert!(slack_text.len() <= 3000 && slack_text.ends_with("&amp;…"));
        let content = format_body(format_discord_body, &error)["content"].as_str().unwrap().to_owned();
        assert!(content.len() <= 2000 && content.ends_with("…\n```"));
    }
}
