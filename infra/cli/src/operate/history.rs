//! `headsync history`

use anyhow::Result;
use headsync_app::{DEFAULT_HISTORY_LIMIT, HistoryEntry};
use reqwest::Method;

use crate::arguments::SiteSelection;
use crate::output::{format_commit, format_table, format_time};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: SiteSelection,
    /// The number of latest entries to show
    #[arg(long, short = 'n', default_value_t = DEFAULT_HISTORY_LIMIT)]
    limit: usize,
}

pub async fn show_history(Args { selection, limit }: Args) -> Result<()> {
    let client = selection.admin_url.create_client().await?;
    let query = selection.to_query().with("limit", limit);
    let entries: Vec<_> = client.call_with_query(Method::GET, &["sites", &selection.site, "history"], &query).await?;
    selection.format.print(&entries[..], format_history_table)
}

fn format_history_table(entries: &[HistoryEntry]) -> String {
    let rows = entries.iter().map(|HistoryEntry { at, event, sha, detail }| {
        [format_time(Some(*at)), event.to_string(), format_commit(sha.as_ref()), detail.clone().unwrap_or_default()]
    });
    format_table(["TIME", "EVENT", "COMMIT", "DETAIL"], rows)
}
