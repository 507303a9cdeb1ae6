//! `headsync audit`

use anyhow::Result;
use headsync_app::AuditEntry;

use crate::arguments::{AdminUrl, OutputFormat};
use crate::client::Query;
use crate::output::{format_table, format_time};

#[derive(clap::Args)]
pub struct Args {
    /// The number of latest entries to show
    #[arg(long, short = 'n', default_value_t = 100)]
    limit: usize,
    #[command(flatten)]
    admin_url: AdminUrl,
    #[command(flatten)]
    format: OutputFormat,
}

pub async fn show_audit_log(Args { limit, admin_url, format }: Args) -> Result<()> {
    let client = admin_url.create_client().await?;
    let entries = client.list_matching("audit", &Query::new("limit", limit), limit).await?;
    format.print(&entries[..], format_audit_table)
}

fn format_audit_table(entries: &[AuditEntry]) -> String {
    if entries.is_empty() {
        return "The audit log is empty.".into();
    }
    let rows = entries.iter().map(|entry| {
        let parameters: Vec<_> = entry.parameters.iter().map(|(name, value)| format!("{name}={value:?}")).collect();
        [
            format_time(Some(entry.at)),
            entry.actor.clone(),
            entry.via.to_string(),
            entry.operation.clone(),
            entry.outcome.to_string(),
            parameters.join(" "),
        ]
    });
    format_table(["TIME", "ACTOR", "VIA", "OPERATION", "OUTCOME", "PARAMETERS"], rows)
}
