//! The arguments that several commands share.

use std::io::{BufWriter, Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::Result;
use headsync_aws_api::AwsClient;
use serde::Serialize;
use url::Url;

use crate::admin_token::find_admin_token;
use crate::client::{AdminClient, Query};
use crate::output::print_line;
use crate::sigv4::is_signing_enabled;

const CONFIG_VARIABLE: &str = "HEADSYNC_CONFIG";
const DEFAULT_CONFIG_PATH: &str = "headsync.toml";

#[derive(clap::Args)]
pub struct ConfigPath {
    /// The configuration file
    #[arg(long, short, value_name = "FILE", default_value = DEFAULT_CONFIG_PATH, env = CONFIG_VARIABLE)]
    pub config: PathBuf,
}

#[derive(clap::Args)]
pub struct AdminUrl {
    /// The URL of the server, or the stack's AdminUrl output. The admin token is read from HEADSYNC_ADMIN_TOKEN,
    /// or else from the local configuration
    #[arg(long, env = "HEADSYNC_URL", default_value = "http://127.0.0.1:8080", global = true)]
    url: Url,
}

impl AdminUrl {
    /// For a command that has no `--config`.
    pub async fn create_client(&self) -> Result<AdminClient> {
        let config_path = std::env::var_os(CONFIG_VARIABLE).unwrap_or_else(|| DEFAULT_CONFIG_PATH.into());
        self.create_client_with_config(config_path.as_ref()).await
    }

    pub async fn create_client_with_config(&self, config_path: &Path) -> Result<AdminClient> {
        self.create_client_with_aws(config_path, AwsClient::default()).await
    }

    /// `aws` is used only if the user has enabled signatures for this URL.
    pub async fn create_client_with_aws(&self, config_path: &Path, aws: AwsClient) -> Result<AdminClient> {
        let client = AdminClient::new(self.url.clone(), &find_admin_token(&self.url, config_path).await?)?;
        Ok(client.with_signer(is_signing_enabled(&self.url)?.then_some(aws)))
    }
}

#[derive(clap::Args, Clone, Copy)]
pub struct OutputFormat {
    /// Print JSON instead of text
    #[arg(long, global = true)]
    pub json: bool,
}

impl OutputFormat {
    pub fn print<T: Serialize + ?Sized>(self, data: &T, format_text: impl FnOnce(&T) -> String) -> Result<()> {
        if !self.json {
            return print_line(format_text(data));
        }
        let mut writer = BufWriter::new(stdout().lock());
        serde_json::to_writer_pretty(&mut writer, data).map_err(std::io::Error::from)?;
        writeln!(writer)?;
        Ok(writer.flush()?)
    }
}

/// The arguments of a command that acts on one site.
#[derive(clap::Args)]
pub struct SiteSelection {
    /// The site's name
    pub site: String,
    /// Select one repo of a site whose `repo` is a pattern
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// Select the preview of this pull request instead of production
    #[arg(long, value_name = "NUMBER")]
    pr: Option<u64>,
    #[command(flatten)]
    pub admin_url: AdminUrl,
    #[command(flatten)]
    pub format: OutputFormat,
}

impl SiteSelection {
    pub fn is_whole_site(&self) -> bool {
        self.repo.is_none() && self.pr.is_none()
    }

    /// The arguments that select the same rollout in another command.
    pub fn format_cli_arguments(&self) -> String {
        let repo = self.repo.as_ref().map(|repo| format!(" --repo {repo}")).unwrap_or_default();
        let pull_request = self.pr.map(|number| format!(" --pr {number}")).unwrap_or_default();
        format!("{}{repo}{pull_request}", self.site)
    }

    pub fn to_query(&self) -> Query {
        Query::default().with_optional("repo", self.repo.as_ref()).with_optional("pr", self.pr)
    }
}
