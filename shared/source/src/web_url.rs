//! The URLs of a host's web pages.

use headsync_config::{SourceConfig, SourceKind};
use headsync_model::Sha;
use url::Url;

/// The web root of the GitHub server whose API is at `api_url`. It is also the root of its git remotes.
pub fn build_github_web_url(api_url: &Url) -> Url {
    let mut url = api_url.clone();
    if let Some(root) = api_url.path().trim_end_matches('/').strip_suffix("/api/v3") {
        url.set_path(root);
    } else if let Some(host) = api_url.domain().and_then(|host| host.strip_prefix("api.")) {
        url.set_host(Some(host)).ok();
    }
    url
}

/// The page of the commit `sha` in `repo`. A git remote has none.
pub fn build_commit_url(source: &SourceConfig, repo: &str, sha: &Sha) -> Option<Url> {
    let (mut url, route) = match source.kind {
        SourceKind::GitHub => (build_github_web_url(&source.url), "commit"),
        SourceKind::Gitea => (source.url.clone(), "commit"),
        SourceKind::GitLab => (source.url.clone(), "-/commit"),
        SourceKind::Git => return None,
    };
    url.path_segments_mut().ok()?.pop_if_empty().extend(repo.split('/').chain(route.split('/'))).push(sha.as_str());
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn web_url_is_derived_from_the_api_url() {
        for (api_url, expected) in [
            ("https://api.github.com", "https://github.com/"),
            ("https://api.acme.ghe.com", "https://acme.ghe.com/"),
            ("https://api.acme.example/api/v3/", "https://api.acme.example/"),
            ("http://127.0.0.1:9", "http://127.0.0.1:9/"),
        ] {
            assert_eq!(build_github_web_url(&api_url.parse().unwrap()).as_str(), expected);
        }
    }
}
