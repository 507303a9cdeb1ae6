//! `headsync init`

use std::fs::DirBuilder;
use std::io::{IsTerminal, stdin};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use headsync_config::{Config, SourceKind};
use headsync_server::{create_secret_file, generate_secret_bytes};
use url::Url;

use super::github_app::{CreatedApp, create_app};
use super::init_template::{ConfigTemplate, SourceTemplate, TargetTemplate};
use super::source::{get_webhook_path, require_webhook_source};
use super::webhook::configure_webhooks;
use crate::arguments::ConfigPath;
use crate::output::{escape_text, print_line};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    path: ConfigPath,
    /// The repo to deploy, or a pattern such as OWNER/*
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// The URL that receives deploy requests, or a program such as ./deploy.sh, relative to the configuration file
    #[arg(long, value_name = "URL|PATH")]
    target: Option<String>,
    /// The kind of git host, if it is not GitHub
    #[arg(long, value_name = "KIND", requires = "source_url", conflicts_with_all = ["app", "api_url"])]
    source: Option<KindArgument>,
    /// The git host's URL, such as https://gitlab.com
    #[arg(long, value_name = "URL", requires = "source")]
    source_url: Option<Url>,
    /// The source's name in the configuration, and in its route /sources/NAME
    #[arg(long, value_name = "NAME", default_value = "forge", requires = "source")]
    source_name: String,
    /// The user that the token of a `git` source belongs to. Without it, that source is read anonymously
    #[arg(long, value_name = "NAME", requires = "source")]
    username: Option<String>,
    /// Create a GitHub App instead of using a personal access token
    #[arg(long)]
    app: bool,
    /// The GitHub organisation that will own the App
    #[arg(long, requires = "app")]
    org: Option<String>,
    /// Configure the host to send webhooks to this URL, which ends in /github or /sources/NAME. If the configuration
    /// file exists, only this step runs
    #[arg(long, value_name = "URL")]
    webhook_url: Option<Url>,
    /// The API URL of a GitHub Enterprise Server: https://HOST/api/v3
    #[arg(long, value_name = "URL")]
    api_url: Option<Url>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum KindArgument {
    /// Gitea or Forgejo
    Gitea,
    /// GitLab
    Gitlab,
    /// Any git remote over HTTPS, such as Bitbucket
    Git,
}

impl Args {
    fn create_source_template(&self) -> SourceTemplate {
        let (Some(kind), Some(url)) = (self.source, self.source_url.clone()) else {
            return SourceTemplate::GitHub { api_url: self.api_url.clone(), app_id: None };
        };
        let kind = match kind {
            KindArgument::Gitea => SourceKind::Gitea,
            KindArgument::Gitlab => SourceKind::GitLab,
            KindArgument::Git => SourceKind::Git,
        };
        SourceTemplate::Other { kind, name: self.source_name.clone(), url, username: self.username.clone() }
    }
}

pub async fn init_project(args: Args) -> Result<()> {
    let path = &args.path.config;
    if let Some(url) = &args.webhook_url
        && path.exists()
        && !args.app
    {
        return configure_webhooks(path, url).await;
    }
    ensure!(!path.exists(), "{} exists already, and is left as it is", path.display());
    let offers_app = args.repo.is_none() && args.source.is_none();
    let uses_app = args.app || (offers_app && prompt_yes_or_no("Create a GitHub App? It suits many repos.")?);
    let repo = require_value(args.repo.as_deref(), "--repo", "Which repo, or pattern of repos?")?;
    let target = require_value(args.target.as_deref(), "--target", "Which URL or program deploys it?")?;
    let mut template =
        ConfigTemplate { repo, source: args.create_source_template(), target: TargetTemplate::parse(target)? };
    let config = Config::parse(&template.render_config()).map_err(|error| anyhow!(error.message))?;
    if let Some(url) = &args.webhook_url {
        require_webhook_source(&config, url)?;
    }

    let secrets_directory = path.with_file_name("secrets");
    let created = DirBuilder::new().recursive(true).mode(0o700).create(&secrets_directory);
    created.with_context(|| format!("cannot create {}", secrets_directory.display()))?;
    create_secret_file(&secrets_directory.join(".gitignore"), "*")?;
    let access_step = if uses_app {
        let app = create_and_store_app(&args, &config, &template.repo, &secrets_directory).await?;
        template.source = SourceTemplate::GitHub { api_url: args.api_url.clone(), app_id: Some(app.id) };
        escape_text(&format!("Install the App on your repos: {}/installations/new", app.html_url))
    } else {
        template.source.describe_token_step()
    };
    generate_secrets(&secrets_directory, &template)?;
    create_secret_file(path, template.render_config().trim_end())?;

    let [target_step, run_step] = template.describe_target_steps(&secrets_directory);
    print_line(format!(
        "Wrote {}, and its secrets to {}/. Next:\n\n\
         1. {access_step}\n\
         2. {target_step}\n\
         3. {run_step} It checks for pushes every minute.",
        path.display(),
        secrets_directory.display(),
    ))?;
    if let Some(url) = &args.webhook_url {
        return configure_webhooks(path, url).await;
    }
    let webhook_path: String = config.sources.iter().map(|source| get_webhook_path(source)).collect();
    print_line(format!("4. To deploy within seconds, run `headsync init --webhook-url https://HOST{webhook_path}`."))
}

async fn create_and_store_app(
    args: &Args,
    config: &Config,
    repo: &str,
    secrets_directory: &Path,
) -> Result<CreatedApp> {
    ensure!(
        ["app.pem", "webhook"].iter().all(|name| !secrets_directory.join(name).exists()),
        "{} holds an earlier set-up's secrets",
        secrets_directory.display()
    );
    // GitHub installs a private App only on its owner's account.
    let account = repo.split('/').next().unwrap_or_default();
    let mut organization = args.org.as_deref();
    if organization.is_none() && prompt_yes_or_no(&format!("Is {account} an organisation?"))? {
        organization = Some(account);
    }
    let app = create_app(config, organization, args.webhook_url.as_ref()).await?;
    if app.owner["login"].as_str().is_some_and(|owner| !owner.eq_ignore_ascii_case(account)) {
        eprintln!("To install the App on {account}, make it public or transfer it, under its Advanced settings.");
    }
    create_secret_file(&secrets_directory.join("app.pem"), &app.pem)?;
    if let Some(secret) = &app.webhook_secret {
        create_secret_file(&secrets_directory.join("webhook"), secret)?;
    }
    Ok(app)
}

/// Existing files, such as the webhook secret of a new App, are kept.
fn generate_secrets(directory: &Path, template: &ConfigTemplate) -> Result<()> {
    create_secret_file(&directory.join("webhook"), &hex::encode(generate_secret_bytes()?))?;
    create_secret_file(&directory.join("admin-token"), &hex::encode(generate_secret_bytes()?))?;
    if let TargetTemplate::Http { .. } = template.target {
        let signing_secret = format!("whsec_{}", BASE64_STANDARD.encode(generate_secret_bytes()?));
        create_secret_file(&directory.join(template.get_signing_secret_name()), &signing_secret)?;
    }
    Ok(())
}

/// There is no default, because a configuration with a placeholder would pass `headsync check`.
fn require_value(argument: Option<&str>, flag: &str, question: &str) -> Result<String> {
    let value = match argument {
        Some(value) => value.into(),
        None => prompt_text(question)?,
    };
    ensure!(!value.is_empty(), "{flag} is missing, so nothing was written");
    Ok(value)
}

/// Returns the empty string without a prompt if standard input is not a terminal.
fn prompt_text(question: &str) -> Result<String> {
    let mut answer = String::new();
    if stdin().is_terminal() {
        eprint!("{question} ");
        stdin().read_line(&mut answer)?;
    }
    Ok(answer.trim().into())
}

fn prompt_yes_or_no(question: &str) -> Result<bool> {
    Ok(prompt_text(&format!("{question} [no]"))?.starts_with(['y', 'Y']))
}
