//! Builds a URL from expanded text, percent-encoding the untrusted spans.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use crate::effect::DestinationUrl;
use crate::eval::context::Context;
use crate::text::{TrackedText, Trust};

pub(super) const QUERY_ENCODE_SET: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const PATH_ENCODE_SET: &AsciiSet = &QUERY_ENCODE_SET.remove(b'/');
const HOST_ENCODE_SET: &AsciiSet = &QUERY_ENCODE_SET.remove(b':').remove(b'[').remove(b']');

/// Returns `None` if `text` is not a valid URL. The warning omits `text`, which may contain a secret.
pub(super) fn resolve_destination(context: &Context, text: &TrackedText) -> Option<DestinationUrl> {
    match build_destination(text) {
        Ok(destination) => Some(destination),
        Err(reason) => {
            context.print_warning(&format!("the URL {reason}"));
            None
        }
    }
}

fn build_destination(text: &TrackedText) -> Result<DestinationUrl, &'static str> {
    let mut url = String::new();
    let mut has_untrusted_host = false;
    let mut has_untrusted_path = false;
    // An untrusted `/` ended the host, so the next trusted span must not continue the host.
    let mut is_host_terminated = false;
    for (span, trust) in text.split_by_trust().into_iter().filter(|(span, _)| !span.is_empty()) {
        let is_untrusted = trust == Trust::Untrusted;
        match url.split_once("://").map(|(_, rest)| rest) {
            Some(_) if !is_untrusted => {
                if std::mem::take(&mut is_host_terminated) && !span.starts_with(['/', '?', '#']) {
                    return Err("has a `/` in the middle of its host");
                }
                url.push_str(span);
            }
            None => {
                has_untrusted_host |= is_untrusted;
                url.push_str(span);
                if let Some((scheme @ ("http" | "https"), rest)) = url.split_once("::") {
                    url = format!("{scheme}://{rest}");
                }
            }
            Some(rest) if rest.contains(['?', '#']) => url.extend(utf8_percent_encode(span, QUERY_ENCODE_SET)),
            Some(rest) => {
                let host_length = if rest.contains('/') { 0 } else { span.find('/').unwrap_or(span.len()) };
                let (host, path) = span.split_at(host_length);
                // After `http://` alone, even a leading slash would be followed by the host name.
                has_untrusted_host |= !host.is_empty() || rest.is_empty();
                is_host_terminated |= has_untrusted_host && !path.is_empty() && !rest.contains('/');
                has_untrusted_path |= !path.is_empty();
                url.extend(
                    utf8_percent_encode(host, HOST_ENCODE_SET).chain(utf8_percent_encode(path, PATH_ENCODE_SET)),
                );
            }
        }
    }

    let rest = url.strip_prefix("http://").or(url.strip_prefix("https://")).filter(|rest| !rest.starts_with('/'));
    let rest = rest.ok_or("does not start with http:// or https:// and a host")?;
    let is_escape =
        |after: &str| after.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
    if url.contains(|c: char| c.is_whitespace() || c.is_control() || "\"<>\\^`{|}".contains(c))
        || !url.split('%').skip(1).all(is_escape)
    {
        return Err("contains a character that is not allowed in a URL");
    }
    let path = rest.split(['?', '#']).next().unwrap_or_default();
    if has_untrusted_path && path.split('/').any(|segment| matches!(segment, "." | "..")) {
        return Err("has a `.` or `..` segment");
    }
    Ok(DestinationUrl { url: Url::parse(&url).map_err(|_| "is malformed")?, has_untrusted_host })
}
