//! Prepares a stored request for display: bounded in size, and with its secrets masked.

use headsync_targets::RuleSecrets;

/// JSON escapes can make a text seven times as long in a Lambda response, whose limit is 6 MB.
pub(crate) const MAX_BODY_BYTES: usize = 512 << 10;

const MAX_HEADER_BYTES: usize = 1 << 10;
const MAX_HEADER_COUNT: usize = 100;

/// Exceeds the length of any secret.
const MASKING_MARGIN_BYTES: usize = 16 << 10;

/// A signature is included, because together with the body it is enough to deliver the webhook again.
const CREDENTIAL_HEADER_WORDS: [&str; 7] = ["auth", "cookie", "signature", "token", "secret", "password", "key"];

pub(crate) struct Excerpt {
    pub text: String,
    pub is_truncated: bool,
}

impl Excerpt {
    pub fn new(text: &str, max_bytes: usize, secrets: &dyn RuleSecrets) -> Self {
        let searched = &text[..text.floor_char_boundary(max_bytes + MASKING_MARGIN_BYTES)];
        let mut masked = secrets.mask_secrets(searched);
        // The end of `searched` may be the start of a secret, which masking does not recognize.
        let unsafe_bytes = if searched.len() < text.len() { MASKING_MARGIN_BYTES } else { 0 };
        let end = masked.floor_char_boundary(masked.len().saturating_sub(unsafe_bytes).min(max_bytes));
        let is_truncated = end < masked.len();
        masked.truncate(end);
        Self { text: masked, is_truncated }
    }
}

pub(crate) fn mask_headers(headers: &[(String, String)], secrets: &dyn RuleSecrets) -> Vec<(String, String)> {
    let mask_text = |text: &str| Excerpt::new(text, MAX_HEADER_BYTES, secrets).text;
    let mask_header = |(name, value): &(String, String)| {
        let lowercase_name = name.to_ascii_lowercase();
        let is_credential = CREDENTIAL_HEADER_WORDS.iter().any(|word| lowercase_name.contains(word));
        (mask_text(name), if is_credential { "***".into() } else { mask_text(value) })
    };
    headers.iter().take(MAX_HEADER_COUNT).map(mask_header).collect()
}
