//! `headsync config`

use std::io::{Write, stdout};

use anyhow::{Context, Result};
use headsync_app::ConfigPage;
use reqwest::Method;

use crate::arguments::{AdminUrl, OutputFormat};
use crate::client::{AdminClient, Query};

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
    /// Print the configuration file as it was applied
    Show {
        /// Print the rules file instead
        #[arg(long)]
        rules: bool,
    },
}

pub async fn show_config(args: Args) -> Result<()> {
    let Action::Show { rules: shows_rules } = args.action;
    let config = read_config(&args.admin_url.create_client().await?).await?;
    if args.format.json {
        return args.format.print(&config, |_| String::new());
    }
    let text = if shows_rules { config.rules.context("the configuration has no rules file")? } else { config.text };
    // The bytes are unchanged, so that applying the output changes nothing.
    Ok(stdout().write_all(text.as_bytes())?)
}

/// Concatenates all pages.
async fn read_config(client: &AdminClient) -> Result<ConfigPage> {
    let mut config: ConfigPage = client.call(Method::GET, &["config"]).await?;
    while let Some(cursor) = config.next {
        let page: ConfigPage = client.call_with_query(Method::GET, &["config"], &Query::new("after", cursor)).await?;
        config.text += &page.text;
        config.rules = config.rules.zip(page.rules).map(|(rules, part)| rules + &part);
        config.next = page.next;
    }
    Ok(config)
}
