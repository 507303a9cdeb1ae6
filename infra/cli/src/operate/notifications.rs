//! `headsync notification`

use anyhow::{Result, bail};
use headsync_app::NotificationTestResult;
use reqwest::Method;

use crate::arguments::{AdminUrl, OutputFormat};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    admin_url: AdminUrl,
    #[command(flatten)]
    format: OutputFormat,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Send a sample event, and fail unless the subscriber accepts it
    Test {
        /// The subscription's `name`
        name: String,
    },
}

pub async fn run_action(Args { action: Action::Test { name }, admin_url, format }: Args) -> Result<()> {
    let client = admin_url.create_client().await?;
    let result: NotificationTestResult = client.call(Method::POST, &["notifications", &name, "test"]).await?;
    if let Some(error) = &result.error {
        bail!("the sample for `{name}` was not delivered: {error}");
    }
    format.print(&result, |result| format!("`{}` accepted the sample event {}.", result.name, result.id))
}
