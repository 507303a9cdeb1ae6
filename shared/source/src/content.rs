//! The two ways in which a builder gets a commit's files.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use headsync_config::join_url_path;
use secrecy::SecretString;
use url::Url;

/// What git needs to fetch a repo.
#[derive(Clone, Debug)]
pub struct CloneAccess {
    /// Contains no credential.
    pub url: Url,
    /// Ends in `/`. `authorization` may be sent only to URLs below it.
    pub base_url: Url,
    /// The value of the `Authorization` header.
    pub authorization: Option<SecretString>,
}

impl CloneAccess {
    /// `basic_auth` is a user name and a password.
    pub fn new(base_url: &Url, repo_path: &str, basic_auth: Option<(&str, &str)>) -> Self {
        let encode_header =
            |(user, password)| format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))).into();
        Self {
            url: join_url_path(base_url, repo_path.split('/')),
            base_url: join_url_path(base_url, [""]),
            authorization: basic_auth.map(encode_header),
        }
    }
}

/// One commit as a gzipped tar file.
#[derive(Clone, Debug, PartialEq)]
pub enum Archive {
    /// A short-lived URL of the host that needs no credential.
    Redirect(Url),
    Bytes(Vec<u8>),
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    #[test]
    fn base_url_ends_in_one_slash() {
        for (configured, expected) in [
            ("https://git.example", "https://git.example/"),
            ("https://git.example/scm", "https://git.example/scm/"),
            ("https://git.example/scm/", "https://git.example/scm/"),
        ] {
            let access = CloneAccess::new(&configured.parse().expect("the literal is a URL"), "acme/docs.git", None);
            assert_eq!(access.base_url.as_str(), expected);
            assert_eq!(access.url.as_str(), format!("{expected}acme/docs.git"));
        }
    }

    #[test]
    fn credential_is_only_in_the_header() {
        let base_url = "https://git.example".parse().expect("the literal is a URL");
        let access = CloneAccess::new(&base_url, "docs", Some(("user", "pass")));
        assert!(!format!("{access:?}").contains("dXNlcjpwYXNz"));
        assert_eq!(access.authorization.expect("there is a credential").expose_secret(), "Basic dXNlcjpwYXNz");
    }
}
