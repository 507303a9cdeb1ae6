//! An adapter with its credential.

use std::sync::Arc;

use async_trait::async_trait;
use headsync_config::{Config, Secret};
use headsync_github::GitHubClient;
use headsync_model::Sha;
use headsync_secrets::{ReadError, SecretSource, Secrets};
use headsync_source::{Auth, Check, CheckState, Comment, Head, Source, SourceError};

use crate::drivers::REPO;

pub struct Adapter {
    pub source: Box<dyn Source>,
    auth: Auth,
}

impl Adapter {
    pub fn new(kind: &str, url: &str, token: &str) -> Self {
        let secrets = create_secrets(token);
        let source: Box<dyn Source> = match kind {
            "github" => Box::new(GitHubClient::new(secrets).unwrap()),
            "gitea" => Box::new(headsync_gitea::Client::new(secrets)),
            "gitlab" => Box::new(headsync_gitlab::Client::new(secrets)),
            _ => Box::new(headsync_git::Client::new(secrets)),
        };
        Self { source, auth: create_auth(kind, url) }
    }

    pub fn get_auth(&self) -> Auth {
        self.auth.clone()
    }

    pub async fn get_head(&self, repo: &str, branch: &str) -> Result<Option<Head>, SourceError> {
        self.source.get_head(self.get_auth(), repo, branch, None).await.result
    }

    pub async fn list_checks(&self, sha: &str) -> Result<Option<Vec<Check>>, SourceError> {
        self.source.list_checks(self.get_auth(), REPO, &parse_sha(sha)).await.result
    }

    /// Creates, finds and edits a comment with the marker `<!-- marker -->`, and returns it.
    pub async fn check_comment_lifecycle(&self, number: u64) -> Comment {
        let find_comment =
            async || self.source.find_comment(self.get_auth(), REPO, number, "<!-- marker -->").await.result;
        let create_comment = async |body| self.source.create_comment(self.get_auth(), REPO, number, body).await.result;
        create_comment("<!-- other --> Preview").await.unwrap();
        assert_eq!(find_comment().await, Ok(None));

        let id = create_comment("<!-- marker --> Building").await.unwrap();
        let comment = Comment { id, body: "<!-- marker --> Ready ü".into() };
        assert_eq!(self.source.update_comment(self.get_auth(), REPO, number, &comment).await.result, Ok(true));
        assert_eq!(find_comment().await, Ok(Some(comment.clone())));
        let deleted = Comment { id: 987_654, ..comment.clone() };
        assert_eq!(self.source.update_comment(self.get_auth(), REPO, number, &deleted).await.result, Ok(false));
        comment
    }
}

struct FixedToken(String);

#[async_trait]
impl SecretSource for FixedToken {
    async fn read_secret(&self, _: &Secret) -> Result<String, ReadError> {
        Ok(self.0.clone())
    }
}

pub fn create_secrets(token: &str) -> Arc<Secrets> {
    Secrets::new(FixedToken(token.to_owned()))
}

pub fn create_auth(kind: &str, url: &str) -> Auth {
    let source =
        format!("[[source]]\nname = '{kind}-host'\nkind = '{kind}'\nurl = '{url}'\ntoken = {{ env = 'TOKEN' }}");
    let text = match kind {
        "github" => format!("[github]\napi_url = '{url}'"),
        "git" => format!("{source}\nusername = '{}'", headsync_fakes::GitServer::USERNAME),
        _ => source,
    };
    let config = Config::parse(&text).unwrap();
    let source = config.sources.iter().find(|source| source.kind.to_string() == kind).unwrap();
    Auth { config: source.clone(), encrypted_token: None }
}

pub fn parse_sha(text: &str) -> Sha {
    text.to_owned().try_into().unwrap()
}

/// What [`Adapter::get_head`] returns for a branch at `sha`.
pub fn build_head(sha: &str) -> Result<Option<Head>, SourceError> {
    Ok(Some(Head::At(parse_sha(sha))))
}

pub fn build_checks(checks: &[(&str, CheckState)]) -> Vec<Check> {
    checks.iter().map(|&(name, state)| Check { name: name.into(), state }).collect()
}
