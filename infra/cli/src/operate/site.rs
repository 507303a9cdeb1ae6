//! `headsync site`

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use headsync_app::{ConfiguredSite, PurgeResult};
use headsync_config::{Site, parse_toml};
use headsync_server::TextFile;
use reqwest::Method;
use tokio::time::{Instant, sleep};

use super::apply::{format_site_effects, read_secret_values};
use crate::arguments::{AdminUrl, OutputFormat};
use crate::client::{AdminClient, Query};
use crate::output::{escape_multiline_text, escape_text, format_count, format_table};

/// How long a purge waits for the workers without progress.
const PURGE_WAIT_TIMEOUT: Duration = Duration::from_mins(2);
const PURGE_POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    format: OutputFormat,
    #[command(flatten)]
    admin_url: AdminUrl,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the sites of the running configuration
    List,
    /// Print the definition of a site
    Show {
        /// The site's name
        name: String,
    },
    /// Add a site, or replace a site that was added with this command
    Add {
        /// A TOML file with the keys of one [[site]] table, without the [[site]] line
        file: PathBuf,
    },
    /// Remove a site that was added with `headsync site add`
    Remove {
        /// The site's name
        name: String,
    },
    /// Delete everything that is stored about a removed site. This cannot be undone
    Purge {
        /// The site's name
        name: String,
        /// Abandon pending teardowns and open builds. The previews then stay at the target
        #[arg(long)]
        force: bool,
    },
}

pub async fn run_site_action(Args { action, format, admin_url }: Args) -> Result<()> {
    let client = admin_url.create_client().await?;
    match action {
        Action::List => format.print(&client.list_all::<ConfiguredSite>("sites").await?[..], format_sites),
        Action::Show { name } => format.print(&client.call(Method::GET, &["sites", &name]).await?, format_definition),
        Action::Add { file } => add_site(&client, &file, format).await,
        Action::Remove { name } => {
            let result = client.call(Method::DELETE, &["sites", &name]).await?;
            format.print(&result, |result| format!("{}Removed {name}.", format_site_effects(result)))
        }
        Action::Purge { name, force } => format.print(&purge_site(&client, &name, force).await?, |result| {
            format!("Purged {name}: deleted {}.", format_count(result.deleted_count as usize, "record"))
        }),
    }
}

async fn add_site(client: &AdminClient, path: &Path, format: OutputFormat) -> Result<()> {
    let TextFile { text, directory } = TextFile::read(path)?;
    let site = Site::parse(&text).with_context(|| path.display().to_string())?;
    let mut body: serde_json::Value = parse_toml(&text)?;
    body["secrets"] = serde_json::to_value(read_secret_values(&directory, site.iter_secrets()).await)?;
    let result = client.call_with_body(Method::PUT, &["sites", &site.name], &Query::default(), &body).await?;
    format.print(&result, |result| format!("{}Added {}.", format_site_effects(result), site.name))
}

async fn purge_site(client: &AdminClient, name: &str, is_forced: bool) -> Result<PurgeResult> {
    let query = Query::new("force", is_forced);
    let mut progressed_at = Instant::now();
    loop {
        let result: PurgeResult = client.call_with_query(Method::POST, &["sites", name, "purge"], &query).await?;
        match &result.waiting_for {
            Some(cause) => {
                ensure!(
                    progressed_at.elapsed() < PURGE_WAIT_TIMEOUT,
                    "the purge is waiting for {cause}; repeat it later"
                );
                sleep(PURGE_POLL_INTERVAL).await;
            }
            None if result.is_done => return Ok(result),
            None => progressed_at = Instant::now(),
        }
    }
}

fn format_sites(sites: &[ConfiguredSite]) -> String {
    if sites.is_empty() {
        return "No sites are configured.".into();
    }
    let format_row = |site: &ConfiguredSite| {
        let get_text = |pointer| site.definition.pointer(pointer).and_then(|value| value.as_str()).unwrap_or("-");
        [
            site.name.clone(),
            escape_text(get_text("/repo")),
            escape_text(get_text("/target/kind")),
            site.origin.to_string(),
        ]
    };
    format_table(["SITE", "REPO", "TARGET", "ORIGIN"], sites.iter().map(format_row))
}

/// TOML, which `site add` reads. A definition that has a null, which TOML lacks, is printed as JSON.
fn format_definition(site: &ConfiguredSite) -> String {
    let text = toml::to_string(&site.definition).unwrap_or_else(|_| format!("{:#}", site.definition));
    escape_multiline_text(text.trim_end())
}
