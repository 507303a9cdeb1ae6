//! HTTP header lists.

use crate::text::TrackedText;

pub(crate) type Headers = Vec<(String, TrackedText<'static>)>;

/// Returns the value of the first header called `name`, ignoring case.
pub(crate) fn find_header<'a, V>(headers: &'a [(String, V)], name: &str) -> Option<&'a V> {
    headers.iter().find(|(header_name, _)| header_name.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

pub(crate) fn is_header_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
}

pub(crate) fn is_json_content_type(content_type: &str) -> bool {
    content_type.split(';').next().unwrap_or_default().trim().eq_ignore_ascii_case("application/json")
}
