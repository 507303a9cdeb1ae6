//! `headsync token`

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use headsync_app::{CreatedToken, Role, TokenInfo, TokenRequest};
use reqwest::Method;

use crate::arguments::{AdminUrl, OutputFormat};
use crate::client::Query;
use crate::output::{format_table, format_time};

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
    /// Create a token and print it. It cannot be shown again
    Create {
        /// The actor that the token's changes are recorded under
        name: String,
        /// A viewer reads. An operator also runs site commands, retries and sweeps. An admin can do everything
        #[arg(long, value_parser = PossibleValuesParser::new(["viewer", "operator", "admin"]).try_map(|name| name.parse::<Role>()))]
        role: Role,
        /// Limit the token to this site. Repeat it for several
        #[arg(long = "site", value_name = "SITE")]
        sites: Vec<String>,
        /// Limit the token to this repo, or to a pattern such as 'acme/*'. Repeat it for several
        #[arg(long = "repo", value_name = "OWNER/NAME")]
        repos: Vec<String>,
        /// The token's lifetime, such as 90d. By default it does not expire
        #[arg(long, value_name = "DURATION")]
        expires: Option<String>,
    },
    /// List the tokens, without their values
    List,
    /// Revoke a token, and end its sessions
    Revoke {
        /// The token's name
        name: String,
    },
}

pub async fn run_action(Args { action, admin_url, format }: Args) -> Result<()> {
    let client = admin_url.create_client().await?;
    match action {
        Action::Create { name, role, sites, repos, expires } => {
            let request = TokenRequest { name, role, sites, repos, expires };
            let created: CreatedToken =
                client.call_with_body(Method::POST, &["tokens"], &Query::default(), &request).await?;
            if !format.json {
                // Standard output has only the token, so that a shell can capture it.
                eprintln!("Created the token `{}`. Store it now: it cannot be shown again.", request.name);
            }
            format.print(&created, |created| created.token.clone())
        }
        Action::List => format.print(&client.list_all("tokens").await?[..], format_token_table),
        Action::Revoke { name } => {
            let token: TokenInfo = client.call(Method::DELETE, &["tokens", &name]).await?;
            format.print(&token, |token| format!("The token `{}` is revoked.", token.name))
        }
    }
}

fn format_token_table(tokens: &[TokenInfo]) -> String {
    if tokens.is_empty() {
        return "There are no named tokens.".into();
    }
    let format_list = |entries: &[String]| if entries.is_empty() { "all".into() } else { entries.join(", ") };
    let rows = tokens.iter().map(|token| {
        [
            token.name.clone(),
            token.role.to_string(),
            format_list(&token.scope.sites),
            format_list(&token.scope.repos),
            token.state.to_string(),
            format_time(token.expires_at),
            token.created_by.clone(),
        ]
    });
    format_table(["NAME", "ROLE", "SITES", "REPOS", "STATE", "EXPIRES", "CREATED BY"], rows)
}
