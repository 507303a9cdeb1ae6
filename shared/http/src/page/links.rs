//! The console's URLs. Each is relative and has one path segment, so the console works under any path prefix.

use axum::http::Uri;
use headsync_app::{RolloutSelector, SiteStatus};

pub(super) const HOME_URL: &str = "./";

/// Omits each pair whose value is `None`.
pub(super) fn build_url(path: &str, pairs: &[(&str, Option<&str>)]) -> String {
    let pairs = pairs.iter().filter_map(|(name, value)| Some((name, (*value)?)));
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}

/// The URL of a screen about one rollout.
pub(super) fn build_rollout_url(
    path: &str,
    name: &str,
    selector: &RolloutSelector,
    extra_pairs: &[(&str, Option<&str>)],
) -> String {
    let pull_request = selector.pr.map(|number| number.to_string());
    let pairs = [("name", Some(name)), ("repo", selector.repo.as_deref()), ("pr", pull_request.as_deref())];
    build_url(path, &[&pairs, extra_pairs].concat())
}

pub(super) fn build_site_url(name: &str, selector: &RolloutSelector) -> String {
    build_rollout_url("site", name, selector, &[])
}

/// Selects the repo by its id, which a rename does not change.
pub(super) fn build_row_selector(row: &SiteStatus) -> RolloutSelector {
    RolloutSelector { repo: row.repo_id.map(|id| id.to_string()), pr: row.pull_request }
}

pub(super) fn to_relative_url(uri: &Uri) -> String {
    let segment = uri.path().rsplit('/').next().unwrap_or_default();
    format!("./{segment}{}", uri.query().map(|query| format!("?{query}")).unwrap_or_default())
}

/// Returns `url` if it names a screen of the console, and otherwise the overview. A client supplies `url`, so it must
/// not be able to name another origin or path.
pub(super) fn sanitize_return_url(url: Option<&str>) -> String {
    let url = url.map_or("", |url| url.strip_prefix(HOME_URL).unwrap_or(url));
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let is_screen = path.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
        && query.bytes().all(|byte| byte.is_ascii_graphic());
    format!("{HOME_URL}{}", if is_screen { url } else { "" })
}

pub(super) fn is_http_url(url: &str) -> bool {
    url.split_once("://").is_some_and(|(scheme, _)| matches!(scheme.to_ascii_lowercase().as_str(), "http" | "https"))
}
