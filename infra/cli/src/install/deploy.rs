//! `headsync deploy`: checks the account, runs SAM, then applies the configuration and its secrets.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use headsync_app::ApplyMode;
use headsync_aws_api::read_managed_secret;
use headsync_server::ConfigFile;
use url::Url;

use super::aws::{
    ARCHITECTURE, AwsArgs, AwsSession, DEFAULT_STACK_NAME, Parameters, Sam, Stack, check_account, parse_assignment,
    parse_stack_name,
};
use super::findings::Findings;
use super::source::get_webhook_path;
use crate::arguments::ConfigPath;
use crate::client::AdminClient;
use crate::operate::apply_file;
use crate::output::{print_line, quote_shell_word};
use crate::sigv4::{SIGNED_URL_VARIABLE, is_signing_enabled};

const DEFAULT_ARCHITECTURE: &str = "x86_64";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    path: ConfigPath,
    /// The name of the CloudFormation stack
    #[arg(long, default_value = DEFAULT_STACK_NAME, value_parser = parse_stack_name)]
    stack_name: String,
    #[command(flatten)]
    aws: AwsArgs,
    /// The SAM template. Defaults to the template.yaml next to this executable, as in a release archive, or else the
    /// one in the current directory, as in a checkout
    #[arg(long, value_name = "FILE", env = "HEADSYNC_TEMPLATE")]
    template: Option<PathBuf>,
    /// The S3 bucket for the Lambda packages. By default SAM creates one
    #[arg(long, value_name = "NAME")]
    s3_bucket: Option<String>,
    /// Set a parameter of the template. Can be repeated. An update keeps the other parameters of the stack
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = parse_assignment)]
    parameters: Vec<(String, String)>,
    /// Do not apply the configuration, so that the table stays empty for `headsync import`
    #[arg(long)]
    no_apply: bool,
    /// Call the admin API at this URL instead of the stack's AdminUrl output
    #[arg(long, value_name = "URL")]
    admin_url: Option<Url>,
}

pub async fn deploy_stack(args: Args) -> Result<()> {
    let file = ConfigFile::read(&args.path.config)?;
    let webhook_sources = file.config.sources.iter().filter(|source| !source.webhook_secrets.is_empty());
    let webhook_paths: Vec<_> = webhook_sources.map(|source| get_webhook_path(source)).collect();
    let explicit_parameters = Parameters::from_iter(args.parameters);
    let sam = Sam::new(args.template)?;
    sam.check_parameter_names(&explicit_parameters)?;

    let session = args.aws.into_session();
    let parameters = plan_deploy(&session, &args.stack_name, &explicit_parameters).await?;
    sam.deploy_stack(&session, &args.stack_name, args.s3_bucket.as_deref(), &parameters).await?;

    let stack = Stack::find(&session.client, &args.stack_name).await.context("cannot read the stack's outputs")?;
    let stack = stack.with_context(|| format!("`sam` succeeded, but the stack {} does not exist", args.stack_name))?;
    if !args.no_apply {
        eprintln!("Storing the secrets, and applying the configuration.");
        let apply = async {
            apply_file(&create_admin_client(&session, &stack, args.admin_url).await?, file, ApplyMode::Apply).await
        };
        apply.await.context("the stack is deployed, but the configuration was not applied")?;
    }
    print_next_steps(&session, &stack, &webhook_paths).await
}

/// Prints the checks of the account, and returns the parameters for SAM.
async fn plan_deploy(session: &AwsSession, stack_name: &str, explicit: &Parameters) -> Result<Parameters> {
    let mut findings = Findings::default();
    let mut parameters = Parameters::new();
    if let Some(account) = check_account(&mut findings, session, stack_name).await {
        parameters = account.plan_deploy(&mut findings, explicit).await;
        // Without `Architecture`, `sam build` uses the template's default, but `sam deploy` the stack's last value.
        let previous = account.stack.and_then(|mut stack| stack.parameters.remove(ARCHITECTURE));
        parameters.entry(ARCHITECTURE.into()).or_insert(previous.unwrap_or(DEFAULT_ARCHITECTURE.into()));
    }
    eprintln!("{}", findings.format_text());
    if let Err(error) = findings.require_success() {
        bail!("{error}, so nothing was created or changed");
    }
    Ok(parameters)
}

async fn create_admin_client(session: &AwsSession, stack: &Stack, url_override: Option<Url>) -> Result<AdminClient> {
    let token = read_managed_secret(&session.client, stack.get_output("AdminTokenSecret")?).await;
    let token = token.context("cannot read the stack's admin token")?;
    let (is_signed, url) = match url_override {
        Some(url) => (is_signing_enabled(&url)?, url),
        None => (stack.requires_signatures(), stack.get_output("AdminUrl")?.parse()?),
    };
    Ok(AdminClient::new(url, &token)?.with_signer(is_signed.then(|| session.client.clone())))
}

async fn print_next_steps(session: &AwsSession, stack: &Stack, webhook_paths: &[String]) -> Result<()> {
    let receiver_url = stack.get_output("ReceiverUrl")?.trim_end_matches('/');
    print_line(format!("\nThe receiver's URL is {receiver_url}\n"))?;
    for path in webhook_paths {
        print_line(format!("  headsync init --webhook-url {receiver_url}{path}"))?;
    }
    let admin_url = stack.get_output("AdminUrl")?;
    print_line(format!("  export HEADSYNC_URL={admin_url}"))?;
    if stack.requires_signatures() {
        print_line(format!("  export {SIGNED_URL_VARIABLE}={admin_url}"))?;
        if let Some(profile) = &session.profile {
            print_line(format!("  export AWS_PROFILE={}", quote_shell_word(profile)))?;
        }
    }
    print_line(format!(
        "  export HEADSYNC_ADMIN_TOKEN=$(aws secretsmanager get-secret-value {} --query SecretString --output text \
         --secret-id {})",
        session.format_cli_options().await,
        stack.get_output("AdminTokenSecret")?
    ))
}
