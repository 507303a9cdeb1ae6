//! Finds secrets in text that another program wrote: a command's output, or a target's response.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine as _};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use secrecy::SecretString;
use url::Url;

const REPLACEMENT: &str = "***";

/// A shorter part of a secret, such as the path segment `v1`, would match ordinary words.
pub(crate) const MIN_PART_BYTES: usize = 8;

/// The length of the longest secret that is masked where a stream is split or truncated.
pub const MAX_SECRET_BYTES: usize = 64 << 10;

const URL_RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The strings that disclose `value`: the value itself, its parts, and its usual encodings.
pub(crate) fn derive_patterns(value: &str) -> Vec<SecretString> {
    // Words cover the lines of a PEM key, and the token in `Bearer TOKEN`.
    let mut parts: BTreeSet<String> = value.split_whitespace().map(String::from).collect();
    parts.extend(encode_value(value));
    let url = Url::parse(value).ok().filter(Url::has_host);
    parts.extend(url.iter().flat_map(split_url).flat_map(list_url_encodings));
    parts.retain(|part| part.len() >= MIN_PART_BYTES);

    parts.extend(url.iter().filter_map(Url::password).flat_map(list_url_encodings));
    parts.insert(value.to_owned());
    parts.into_iter().map(SecretString::from).collect()
}

fn encode_value(value: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(value).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let mut encodings =
        vec![json.to_owned(), json.replace('/', r"\/"), utf8_percent_encode(value, URL_RESERVED).to_string()];
    // Inside Basic credentials, the value starts at any offset of a 3-byte base64 group.
    for bytes in (0..3).filter_map(|offset| value.as_bytes().get(offset..)) {
        encodings.push(BASE64_STANDARD_NO_PAD.encode(bytes.as_chunks::<3>().0.as_flattened()));
    }
    encodings
}

/// An error page echoes the request's path or one parameter, without the rest of the URL.
fn split_url(url: &Url) -> impl Iterator<Item = &str> {
    let query = url.query().unwrap_or_default();
    let query_values = query.split('&').map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    let components = [url.username(), url.domain().unwrap_or_default(), url.path(), query];
    components.into_iter().chain(url.path().split('/')).chain(query_values)
}

fn list_url_encodings(part: &str) -> [String; 2] {
    [Cow::from(part), percent_decode_str(part).decode_utf8_lossy()].map(Cow::into_owned)
}

/// Replaces each run of overlapping matches once, so no remainder of a longer secret is left.
pub(crate) fn replace_matches<'a>(text: &str, patterns: impl Iterator<Item = &'a str>) -> String {
    let mut matches: Vec<Range<usize>> = patterns
        .filter(|pattern| !pattern.is_empty() && text.contains(pattern))
        .flat_map(|pattern| text.match_indices(pattern).map(|(start, found)| start..start + found.len()))
        .collect();
    matches.sort_unstable_by_key(|range| range.start);

    let mut masked = String::with_capacity(text.len());
    let mut copied_end = 0;
    for range in matches {
        if range.start >= copied_end {
            masked.push_str(&text[copied_end..range.start]);
            masked.push_str(REPLACEMENT);
        }
        copied_end = copied_end.max(range.end);
    }
    masked + &text[copied_end..]
}

/// The last index that no match spans, however `text` continues.
pub(crate) fn find_split_index(text: &str, patterns: &[&str]) -> usize {
    let bytes = text.as_bytes();
    let find_spanning_match = |pattern: &&str, index: usize| {
        let mut starts = (index + 1).saturating_sub(pattern.len())..index;
        starts.find(|start| pattern.bytes().zip(&bytes[*start..]).all(|(expected, actual)| expected == *actual))
    };
    let mut index = text.len();
    // The limit ends a chain of overlapping matches, such as those of `0000` in a run of zeros.
    while text.len() - index < MAX_SECRET_BYTES
        && let Some(start) = patterns.iter().find_map(|pattern| find_spanning_match(pattern, index))
    {
        index = start;
    }
    index
}
