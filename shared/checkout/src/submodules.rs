//! Reads `.gitmodules`, and decides which submodules are on the repo's own source.

use std::collections::HashMap;
use std::path::Path;

use url::Url;

use crate::error::CheckoutError;
use crate::git::GitRunner;

/// The URL of each submodule of `commit` that is below `base_url`, by its path. `repo_url` is the superproject's.
pub(crate) fn read_submodule_urls(
    git: &GitRunner,
    git_directory: &Path,
    commit: &str,
    repo_url: &Url,
    base_url: &Url,
) -> Result<HashMap<String, Url>, CheckoutError> {
    if git.run_local(git_directory, &["ls-tree", commit, ".gitmodules"])?.is_empty() {
        return Ok(HashMap::new());
    }
    let blob = format!("--blob={commit}:.gitmodules");
    let output = git.run_local(git_directory, &["config", "--no-includes", "--null", "--list", &blob])?;
    let output = String::from_utf8_lossy(&output);
    let settings: HashMap<_, _> = output.split('\0').filter_map(|setting| setting.split_once('\n')).collect();
    let submodules = settings.iter().filter_map(|(key, path)| {
        let section = key.strip_suffix(".path")?;
        if settings.get(&*format!("{section}.update")) == Some(&"none") {
            return None;
        }
        let url = resolve_url(settings.get(&*format!("{section}.url"))?, repo_url, base_url)?;
        Some(((*path).to_owned(), url))
    });
    Ok(submodules.collect())
}

/// Returns `None` unless `text` names a repo below `base_url`. An SSH address of the same host is converted.
fn resolve_url(text: &str, repo_url: &Url, base_url: &Url) -> Option<Url> {
    let mut url = if text.starts_with("./") || text.starts_with("../") {
        Url::parse(&format!("{}/", repo_url.as_str().trim_end_matches('/'))).ok()?.join(text).ok()?
    } else if text.contains("://") {
        Url::parse(text).ok()?
    } else {
        let (host, path) = text.split_once(':')?;
        Url::parse(&format!("ssh://{host}/{}", path.trim_start_matches('/'))).ok()?
    };
    if url.scheme() == "ssh" && url.host_str()?.eq_ignore_ascii_case(base_url.host_str()?) {
        url = base_url.join(&format!(".{}", url.path())).ok()?;
    }
    url.set_username("").and(url.set_password(None)).ok()?;
    let path = url.as_str().strip_prefix(base_url.as_str())?.to_ascii_lowercase();
    // A server that decodes a separator, or drops a path parameter, could leave `base_url`.
    ["?", "#", ";", "%2f", "%5c"].iter().all(|text| !path.contains(text)).then_some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_urls_below_the_base_url_resolve() {
        let base_url = Url::parse("https://git.example/forge/").unwrap();
        let repo_url = base_url.join("acme/docs.git").unwrap();
        let resolve = |text| resolve_url(text, &repo_url, &base_url).map(String::from);
        for text in [
            "../theme.git",
            "../../acme/theme.git",
            "https://user:password@git.example/forge/acme/theme.git",
            "git@git.example:acme/theme.git",
            "ssh://git@git.example:2222/acme/theme.git",
        ] {
            assert_eq!(resolve(text).as_deref(), Some("https://git.example/forge/acme/theme.git"), "{text}");
        }
        for text in [
            "../../../theme.git",
            "https://git.example/forge/%2e%2e/theme.git",
            "https://git.example/forge/..%2Ftheme.git",
            "https://git.example/forge-2/theme.git",
            "https://git.example:8443/forge/acme/theme.git",
            "https://git.example@other.example/forge/acme/theme.git",
            "http://git.example/forge/acme/theme.git",
            "git@other.example:acme/theme.git",
            "file:///srv/theme.git",
            "/srv/theme.git",
            "ext::true",
        ] {
            assert_eq!(resolve(text), None, "{text}");
        }
    }
}
