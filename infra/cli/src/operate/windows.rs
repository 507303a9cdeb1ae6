//! `headsync window`

use anyhow::Result;
use headsync_app::{WindowDetails, WindowStatus};
use reqwest::Method;

use super::events::TRUNCATION_NOTE;
use crate::arguments::{AdminUrl, OutputFormat};
use crate::output::{escape_multiline_text, format_table, format_time};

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
    /// List the open debounce windows
    List,
    /// Show a window with the body that it sends
    Show {
        /// The window's id, from `headsync window list`
        id: String,
    },
    /// Close a window and send its call now
    Flush {
        /// The window's id, from `headsync window list`
        id: String,
    },
    /// Close a window without sending its call
    Cancel {
        /// The window's id, from `headsync window list`
        id: String,
    },
}

pub async fn run_action(Args { action, admin_url, format }: Args) -> Result<()> {
    let client = admin_url.create_client().await?;
    match action {
        Action::List => format.print(&client.list_all("windows").await?[..], format_window_table),
        Action::Show { id } => format.print(&client.call(Method::GET, &["windows", &id]).await?, format_window_details),
        Action::Flush { id } => {
            let window: WindowStatus = client.call(Method::POST, &["windows", &id, "flush"]).await?;
            format.print(&window, |window| format!("The window {} fires now.", window.id))
        }
        Action::Cancel { id } => {
            let window: WindowStatus = client.call(Method::POST, &["windows", &id, "cancel"]).await?;
            format.print(&window, |window| format!("The window {} is cancelled.", window.id))
        }
    }
}

pub fn format_window_table(windows: &[WindowStatus]) -> String {
    if windows.is_empty() {
        return "No open windows.".into();
    }
    let rows = windows.iter().map(|window| {
        [
            window.id.clone(),
            window.description.clone(),
            window.state.to_string(),
            format_time(window.opened_at),
            format_time(window.fires_at),
            window.error.clone().unwrap_or_default(),
        ]
    });
    format_table(["WINDOW", "DESTINATION", "STATE", "OPENED", "FIRES", "ERROR"], rows)
}

fn format_window_details(window: &WindowDetails) -> String {
    let mut sections = vec![format_window_table(std::slice::from_ref(&window.status))];
    sections.extend(window.content_type.iter().map(|content_type| format!("content-type: {content_type}")));
    sections.extend(window.body.clone());
    if window.is_truncated {
        sections.push(TRUNCATION_NOTE.into());
    }
    escape_multiline_text(&sections.join("\n\n"))
}
