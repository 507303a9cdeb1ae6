use anyhow::Result;

use super::site_command::{roll_back_site, send_site_command};
use super::{
    apply, audit, config, dead_letters, deploys, events, history, logs, notifications, plan, site, site_command,
    status, sweep, tokens, transfer, why, windows,
};
use crate::arguments::SiteSelection;
use crate::client::Query;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Apply a configuration file to the running server or stack
    Apply(apply::ApplyArgs),
    /// Show the running configuration
    Config(config::Args),
    /// List sites, or show, add, remove or purge one without changing the rest of the configuration
    Site(site::Args),
    /// Show the state and the commits of every site
    Status(status::Args),
    /// Explain why a site is not live, and suggest the next step
    Why(SiteSelection),
    /// Export all state to a file
    Export(transfer::TransferArgs),
    /// Import an exported file into a store that has no configuration yet
    Import(transfer::TransferArgs),
    /// Back up the state of a server or a stack to a directory
    Backup(transfer::BackupArgs),
    /// List a site's deploys, or show one
    Deploys(deploys::Args),
    /// Show a site's pushes, deploy attempts, confirmations, blocks, approvals, pauses and pins
    History(history::Args),
    /// Show the output of a site's latest command, or the link to its builder's run
    Logs(logs::Args),
    /// Show the changes and the ordered requests of a deploy, without sending anything
    Plan(plan::Args),
    /// Stop starting deploys of a site until `headsync resume`
    Pause {
        #[command(flatten)]
        args: site_command::Args,
        /// Resume automatically after this duration, such as 30m, 2h or 3d
        #[arg(long = "for", value_name = "DURATION")]
        duration: Option<String>,
    },
    /// Approve one commit of a site that has `require.approval`
    Approve {
        #[command(flatten)]
        args: site_command::Args,
        /// The commit's id, which may be abbreviated to 7 or more digits, or a tag
        sha: String,
    },
    /// Pin a site to the commit that was live before the current one. Repeat it to go further back
    Rollback(site_command::Args),
    /// Deploy a commit regardless of the site's policy, and keep it there until `headsync resume`
    Pin {
        #[command(flatten)]
        args: site_command::Args,
        /// The commit's id, which may be abbreviated to 7 or more digits, or a tag
        sha: String,
    },
    /// Remove a site's pause or pin, and deploy the latest commit that its policy admits
    Resume(site_command::Args),
    /// Deploy a site again although its commit has not changed
    Redeploy(site_command::Args),
    /// Cancel a site's deploy in progress, so that a rollback or a newer commit does not wait for it
    Cancel(site_command::Args),
    /// Check the sources for missed pushes now, without waiting for the schedule
    Sweep(sweep::Args),
    /// List or retry dead letters: deploys, calls and events that have exhausted their attempts
    Dead(dead_letters::Args),
    /// List, flush or cancel debounce windows, each of which merges repeated calls to one destination
    Window(windows::Args),
    /// List, show or replay the webhooks that were stored for the routing rules
    Event(events::Args),
    /// Send a sample event to a notification subscription
    Notification(notifications::Args),
    /// Create, list or revoke named tokens, each with a role and a scope
    Token(tokens::Args),
    /// Show who changed what, and which attempts were refused
    Audit(audit::Args),
}

pub async fn run_command(command: Command) -> Result<()> {
    match command {
        Command::Apply(args) => apply::apply_config(args).await,
        Command::Config(args) => config::show_config(args).await,
        Command::Site(args) => site::run_site_action(args).await,
        Command::Status(args) => status::show_status(args).await,
        Command::Why(selection) => why::explain_site(selection).await,
        Command::Export(args) => transfer::export_state(args).await,
        Command::Import(args) => transfer::import_state(args).await,
        Command::Backup(args) => transfer::create_backup(args).await,
        Command::Deploys(args) => deploys::show_deploys(args).await,
        Command::History(args) => history::show_history(args).await,
        Command::Logs(args) => logs::show_log(args).await,
        Command::Plan(args) => plan::show_plan(args).await,
        Command::Pause { args, duration } => {
            send_site_command("pause", args, Query::default().with_optional("for", duration)).await
        }
        Command::Approve { args, sha } => send_site_command("approve", args, Query::new("sha", sha)).await,
        Command::Rollback(args) => roll_back_site(args).await,
        Command::Pin { args, sha } => send_site_command("pin", args, Query::new("sha", sha)).await,
        Command::Resume(args) => send_site_command("resume", args, Query::default()).await,
        Command::Redeploy(args) => send_site_command("redeploy", args, Query::default()).await,
        Command::Cancel(args) => send_site_command("cancel", args, Query::default()).await,
        Command::Sweep(args) => sweep::run_sweep(args).await,
        Command::Dead(args) => dead_letters::run_action(args).await,
        Command::Window(args) => windows::run_action(args).await,
        Command::Event(args) => events::run_action(args).await,
        Command::Notification(args) => notifications::run_action(args).await,
        Command::Token(args) => tokens::run_action(args).await,
        Command::Audit(args) => audit::show_audit_log(args).await,
    }
}
