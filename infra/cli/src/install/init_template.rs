//! The configuration file that `headsync init` writes, and the instructions for it.

use std::path::Path;

use anyhow::{Result, bail};
use headsync_config::SourceKind;
use url::Url;

const TOKEN_VARIABLE: &str = "FORGE_TOKEN";

pub enum SourceTemplate {
    GitHub { api_url: Option<Url>, app_id: Option<u64> },
    Other { kind: SourceKind, name: String, url: Url, username: Option<String> },
}

impl SourceTemplate {
    /// The table without its `webhook_secret`.
    fn render_table(&self) -> String {
        let render_key = |key: &str, value: &str| format!("{key} = {}\n", quote_toml(value));
        match self {
            Self::GitHub { api_url, app_id } => {
                let api_url = api_url.as_ref().map(|url| render_key("api_url", url.as_str())).unwrap_or_default();
                let credentials = match app_id {
                    Some(id) => format!("app_id = {id}\nprivate_key = {{ file = \"secrets/app.pem\" }}"),
                    None => {
                        r#"token = { env = "GITHUB_TOKEN" }               # needs read access to contents and metadata"#
                            .into()
                    }
                };
                format!("[github]\n{api_url}{credentials}")
            }
            Self::Other { kind, name, url, username } => {
                let mut table = "[[source]]\n".to_owned();
                table += &render_key("name", name);
                table += &render_key("kind", &kind.to_string());
                table += &render_key("url", url.as_str());
                table.extend(username.as_ref().map(|username| render_key("username", username)));
                let comment_mark = if self.is_anonymous() { "# " } else { "" };
                format!("{table}{comment_mark}token = {{ env = \"{TOKEN_VARIABLE}\" }}")
            }
        }
    }

    fn is_anonymous(&self) -> bool {
        matches!(self, Self::Other { kind: SourceKind::Git, username: None, .. })
    }

    pub fn describe_token_step(&self) -> String {
        if self.is_anonymous() {
            return format!("If the repo is private, uncomment the source's `token`, and set {TOKEN_VARIABLE}.");
        }
        let variable = if matches!(self, Self::GitHub { .. }) { "GITHUB_TOKEN" } else { TOKEN_VARIABLE };
        format!("Set {variable} to a token that can read the repo's contents.")
    }
}

pub enum TargetTemplate {
    Http { url: String },
    Command { program: String },
}

impl TargetTemplate {
    /// A bare name is refused, because it could be a host, a file or a program on `PATH`.
    pub fn parse(text: String) -> Result<Self> {
        if ["/", "./", "../"].iter().any(|prefix| text.starts_with(prefix)) {
            Ok(Self::Command { program: text })
        } else if text.contains("://") {
            Ok(Self::Http { url: text })
        } else {
            bail!("the target {text:?} is neither a URL nor a path that starts with `./`, `../` or `/`")
        }
    }
}

/// The values that `init.toml` is filled with.
pub struct ConfigTemplate {
    pub repo: String,
    pub source: SourceTemplate,
    pub target: TargetTemplate,
}

impl ConfigTemplate {
    pub fn render_config(&self) -> String {
        let source_key = match &self.source {
            SourceTemplate::GitHub { .. } => String::new(),
            SourceTemplate::Other { name, .. } => format!("source = {}\n", quote_toml(name)),
        };
        let target = match &self.target {
            TargetTemplate::Http { url } => {
                let secret = quote_toml(&format!("secrets/{}", self.get_signing_secret_name()));
                format!("{{ kind = \"http\", url = {}, secret = {{ file = {secret} }} }}", quote_toml(url))
            }
            TargetTemplate::Command { program } => {
                format!("{{ kind = \"command\", argv = [{}], checkout = true }}", quote_toml(program))
            }
        };
        format!(
            include_str!("init.toml"),
            source_table = self.source.render_table(),
            name = quote_toml(&derive_site_name(&self.repo)),
            source_key = source_key,
            repo = quote_toml(&self.repo),
            target = target,
        )
    }

    pub fn get_signing_secret_name(&self) -> String {
        format!("deploy-{}", derive_site_name(&self.repo))
    }

    /// The second and the third step of the instructions.
    pub fn describe_target_steps(&self, secrets_directory: &Path) -> [String; 2] {
        match &self.target {
            TargetTemplate::Http { .. } => {
                let secret_path = secrets_directory.join(self.get_signing_secret_name());
                [
                    format!("Give the target {}, to verify requests with.", secret_path.display()),
                    "Run `headsync serve`, or `headsync deploy` for AWS.".into(),
                ]
            }
            TargetTemplate::Command { program } => [
                format!("Make {program} executable. It finds the commit's files in $HEADSYNC_CHECKOUT."),
                "Run `headsync serve`.".into(),
            ],
        }
    }
}

fn derive_site_name(repo: &str) -> String {
    let name = repo.trim_end_matches('/').trim_end_matches(".git").rsplit('/').next().unwrap_or_default();
    let name = name.replace(|character: char| !character.is_ascii_alphanumeric() && !"-_.".contains(character), "");
    match name.trim_matches(|character: char| !character.is_ascii_alphanumeric()) {
        "" => "site".into(),
        name => name.into(),
    }
}

fn quote_toml(text: &str) -> String {
    toml::Value::from(text).to_string()
}
