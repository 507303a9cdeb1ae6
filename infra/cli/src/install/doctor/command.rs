use std::path::Path;

use anyhow::Result;
use headsync_config::{Audience, Config, Site, SourceKind, Target};
use headsync_server::{ConfigFile, LocalAdapters};
use headsync_source_adapters::create_source_registry;
use url::Url;

use super::app::check_app;
use super::checks::check_access_to_checks;
use super::patterns::check_patterns;
use super::running::check_running_system;
use super::source::SourceChecker;
use super::token::check_token;
use super::webhook::WebhookChecker;
use super::workflow::check_workflow;
use crate::arguments::{AdminUrl, ConfigPath, OutputFormat};
use crate::install::aws::{AwsArgs, DEFAULT_STACK_NAME, check_account, parse_stack_name};
use crate::install::findings::{Findings, MAX_ITEMS_CHECKED};
use crate::install::github::GitHubSession;
use crate::install::source::{list_source_sites, require_webhook_source};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    path: ConfigPath,
    /// The URL that one source should send webhooks to. By default, any URL with the path /github or /sources/NAME is
    /// accepted
    #[arg(long, value_name = "URL")]
    webhook_url: Option<Url>,
    /// Also check the AWS account and the stack. --stack-name, --region and --profile imply this
    #[arg(long = "aws")]
    checks_aws: bool,
    /// The name of the CloudFormation stack. Defaults to headsync
    #[arg(long, value_parser = parse_stack_name)]
    stack_name: Option<String>,
    #[command(flatten)]
    aws: AwsArgs,
    #[command(flatten)]
    admin_url: AdminUrl,
    #[command(flatten)]
    format: OutputFormat,
}

pub async fn run_checks(args: Args) -> Result<()> {
    let Args { path, webhook_url, checks_aws, stack_name, aws, admin_url, format } = args;
    let checks_aws = checks_aws || stack_name.is_some() || !aws.is_empty();
    let session = aws.into_session();
    let ConfigFile { config, directory, .. } = &ConfigFile::read(&path.config)?;
    let webhook_source = webhook_url.as_ref().map(|url| require_webhook_source(config, url)).transpose()?;
    let adapters = LocalAdapters::with_aws_client(directory, session.client.clone(), None)?;
    let mut findings = Findings::default();
    for (_, secret) in config.collect_secrets().into_iter().filter(|(audience, _)| *audience != Audience::Admin) {
        findings.record_result(
            format!("the secret {secret}"),
            adapters.secrets.refresh(secret).await,
            "Set its value on this machine, from which `serve` and `apply` read it.",
        );
    }
    for site in config.sites.iter().take(MAX_ITEMS_CHECKED) {
        let result = check_target(&adapters, site, directory).await;
        findings.record_result(format!("the target of `{}`", site.name), result, "Correct the site's `target`.");
    }
    let adapters_by_kind = create_source_registry(&adapters.secrets)?;
    for source in config.sources.iter() {
        // `--webhook-url` is the expected URL of one source only.
        let expected_url = webhook_url.as_ref().filter(|_| webhook_source.is_some_and(|other| other.id == source.id));
        if source.kind == SourceKind::GitHub {
            check_github(&mut findings, &GitHubSession::new(config, &adapters.secrets)?, config, expected_url).await;
        } else if let Some(adapter) = adapters_by_kind.get_adapter(source.kind) {
            SourceChecker { config, source, adapter, expected_url }
                .check_source(&mut findings, &adapters.secrets)
                .await;
        }
    }
    let stack_name = stack_name.as_deref().unwrap_or(DEFAULT_STACK_NAME);
    let account = if checks_aws { check_account(&mut findings, &session, stack_name).await } else { None };
    if let Some(account) = &account {
        account.check_stack(&mut findings).await;
    }
    if account.is_some_and(|account| account.stack.is_none()) {
        findings.add_note(format!("The stack {stack_name} does not exist. `headsync deploy` creates it."));
    } else {
        let client = admin_url.create_client_with_aws(&path.config, session.client.clone()).await;
        check_running_system(&mut findings, client, config).await;
    }

    format.print(&findings, Findings::format_text)?;
    findings.require_success()
}

async fn check_github(findings: &mut Findings, github: &GitHubSession, config: &Config, expected_url: Option<&Url>) {
    let webhooks = WebhookChecker { github, config, expected_url };
    if github.is_app() {
        check_app(findings, github, config, &webhooks).await;
    } else {
        check_token(findings, github, config, &webhooks).await;
    }
    for site in list_source_sites(config, &github.auth.config).take(MAX_ITEMS_CHECKED) {
        check_workflow(findings, github, site).await;
        let authenticate = async || github.authenticate_for_repo(site.repo.as_str()).await;
        check_patterns(findings, site, &github.client, &authenticate).await;
        check_access_to_checks(findings, site, &github.client, &authenticate).await;
    }
}

async fn check_target(adapters: &LocalAdapters, site: &Site, config_directory: &Path) -> Result<(), String> {
    for variant in site.iter_variants() {
        adapters.targets.check_site(variant).await?;
        adapters.targets.check_builder(&variant.target).await?;
        check_program_exists(&variant.target, config_directory)?;
    }
    Ok(())
}

/// Only `doctor` checks this, because one site's missing program must not prevent a server from starting.
fn check_program_exists(target: &Target, config_directory: &Path) -> Result<(), String> {
    let Target::Command(command) = target else { return Ok(()) };
    if command.env.contains_key("PATH") {
        return Ok(());
    }
    let program = &command.argv[0];
    match which::which_in(program, std::env::var_os("PATH"), config_directory) {
        Ok(_) => Ok(()),
        Err(_) => Err(format!("{program:?} is not a program that can be run")),
    }
}
