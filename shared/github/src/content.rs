//! The URLs of a repo's git remote and of its archives.

use headsync_config::is_secure_url;
use headsync_model::Sha;
use headsync_source::{Archive, SourceError};
use reqwest::header::LOCATION;
use url::Url;

use crate::response::HttpResponse;

/// GitHub requires this user name with an installation's token, and ignores it with a personal token.
pub(crate) const CLONE_USERNAME: &str = "x-access-token";

pub(crate) const ARCHIVE_ROUTE: &str = "tarball";

/// Whether a redirect from `previous` to `next` leads from the API to the download of an archive.
pub(crate) fn is_archive_download(previous: &Url, next: &Url) -> bool {
    let is_archive_route = |url: &Url| {
        let mut segments = url.path().rsplit('/');
        segments.next().is_some_and(|id| Sha::try_from(id.to_owned()).is_ok()) && segments.next() == Some(ARCHIVE_ROUTE)
    };
    is_archive_route(previous) && !is_archive_route(next)
}

pub(crate) fn parse_archive(response: HttpResponse, max_bytes: usize) -> Result<Option<Archive>, SourceError> {
    if response.status.is_redirection() {
        let location = response.get_header(LOCATION.as_str()).and_then(|location| Url::parse(location).ok());
        return match location.filter(is_secure_url) {
            Some(url) => Ok(Some(Archive::Redirect(url))),
            None => Err(SourceError::Unavailable("the archive's location is not an https URL".into())),
        };
    }
    if response.is_inaccessible() {
        Ok(None)
    } else if !response.status.is_success() {
        Err(response.to_rejection_error())
    } else if !response.body.starts_with(&[0x1f, 0x8b]) {
        Err(SourceError::Unavailable("the response body is not a gzip file".into()))
    } else if response.body.len() > max_bytes {
        Err(SourceError::Rejected(format!("the archive is over {max_bytes} bytes")))
    } else {
        Ok(Some(Archive::Bytes(response.body)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_url(text: &str) -> Url {
        text.parse().expect("the literal is a URL")
    }

    #[test]
    fn redirect_of_a_renamed_repo_is_not_a_download() {
        let build_url = |prefix: &str| parse_url(&format!("{prefix}/{}", "a".repeat(40)));
        let route = build_url("https://api.github.com/repos/acme/docs/tarball");
        assert!(!is_archive_download(&route, &build_url("https://api.github.com/repositories/1/tarball")));
        assert!(is_archive_download(&route, &build_url("https://codeload.github.com/acme/docs/legacy.tar.gz")));
    }
}
