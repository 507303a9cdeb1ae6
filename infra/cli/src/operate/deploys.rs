//! `headsync deploys`

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::Result;
use headsync_app::{DEFAULT_DEPLOY_LIMIT, DeployDetails, DeployOutcome, Page};
use headsync_model::{PayloadKind, get_duration_between};
use jiff::Timestamp;
use reqwest::Method;

use crate::arguments::SiteSelection;
use crate::output::{escape_text, format_commit, format_table, format_time};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: SiteSelection,
    /// Show this deploy and its attempts. Any id that the target received selects its deploy
    #[arg(conflicts_with = "limit")]
    id: Option<String>,
    /// The number of latest deploys to show
    #[arg(long, short = 'n', default_value_t = const { NonZeroUsize::new(DEFAULT_DEPLOY_LIMIT).unwrap() })]
    limit: NonZeroUsize,
}

pub async fn show_deploys(Args { selection, id, limit }: Args) -> Result<()> {
    let client = selection.admin_url.create_client().await?;
    if let Some(id) = id {
        let deploy = client.call(Method::GET, &["sites", &selection.site, "deploys", &id]).await?;
        return selection.format.print(&deploy, format_deploy);
    }
    let path = ["sites", &selection.site, "deploys"];
    let mut deploys = Vec::new();
    let mut after = None;
    loop {
        let query = selection.to_query().with("limit", limit.get() - deploys.len()).with_optional("after", after);
        let page: Page<DeployDetails> = client.call_with_query(Method::GET, &path, &query).await?;
        deploys.extend(page.items);
        after = page.next;
        if after.is_none() || deploys.len() >= limit.get() {
            break;
        }
    }
    selection.format.print(&deploys[..], |deploys| {
        if deploys.is_empty() {
            return format!("`{}` has no deploys.", selection.format_cli_arguments());
        }
        let footer = if after.is_some() { "\nThere are older deploys: raise --limit to show them." } else { "" };
        format_deploy_table(deploys) + footer
    })
}

fn format_deploy_table(deploys: &[DeployDetails]) -> String {
    let rows = deploys.iter().map(|deploy| {
        [
            deploy.id.clone(),
            format_time(Some(deploy.started_at)),
            format_outcome(deploy),
            format_duration(deploy.started_at, deploy.ended_at),
            format_trigger(deploy).unwrap_or_else(|| "-".into()),
            format_commit(Some(&deploy.sha)),
            deploy.author.clone().unwrap_or_else(|| "-".into()),
            deploy.message.clone().unwrap_or_default(),
        ]
    });
    format_table(["ID", "STARTED", "OUTCOME", "DURATION", "TRIGGER", "COMMIT", "AUTHOR", "MESSAGE"], rows)
}

fn format_deploy(deploy: &DeployDetails) -> String {
    let restore_command = deploy.can_restore.then(|| {
        let pull_request = deploy.pull_request.map(|number| format!(" --pr {number}")).unwrap_or_default();
        format!("headsync pin {} --repo {}{pull_request} {}", deploy.site, deploy.repo, deploy.sha)
    });
    let fields = [
        ("Deploy", Some(deploy.id.clone())),
        ("Outcome", Some(format_outcome(deploy))),
        ("Repo", Some(deploy.repo.clone())),
        ("Preview", deploy.pull_request.map(|number| format!("#{number}"))),
        ("Commit", Some(deploy.sha.to_string())),
        ("Built", deploy.built_sha.as_ref().map(ToString::to_string)),
        ("Tag", deploy.tag.clone()),
        ("Message", deploy.message.clone()),
        ("Author", deploy.author.clone()),
        ("Link", deploy.commit_url.clone()),
        ("Trigger", format_trigger(deploy)),
        ("Reason", deploy.reason.clone()),
        ("Started", Some(format_time(Some(deploy.started_at)))),
        ("Duration", Some(format_duration(deploy.started_at, deploy.ended_at))),
        ("Build", deploy.build_url.clone()),
        ("Restore", restore_command),
    ];
    let format_field = |(name, value): (&str, Option<String>)| Some(format!("{name:<10}{}\n", escape_text(&value?)));
    let first_number = deploy.attempt_count + 1 - deploy.attempts.len();
    let rows = deploy.attempts.iter().zip(first_number..).map(|(attempt, number)| {
        [
            number.to_string(),
            attempt.payload_id.clone().unwrap_or_else(|| "-".into()),
            format_time(Some(attempt.started_at)),
            format_duration(attempt.started_at, attempt.ended_at),
            attempt.error.clone().unwrap_or_default(),
        ]
    });
    let attempts = format_table(["ATTEMPT", "PAYLOAD ID", "STARTED", "DURATION", "ERROR"], rows);
    format!("{}\n{attempts}", fields.into_iter().filter_map(format_field).collect::<String>())
}

fn format_outcome(deploy: &DeployDetails) -> String {
    let is_open_teardown = deploy.kind == PayloadKind::Teardown && deploy.outcome != DeployOutcome::TornDown;
    if deploy.is_current {
        format!("{} (current)", deploy.outcome)
    } else if is_open_teardown {
        format!("{} (teardown)", deploy.outcome)
    } else {
        deploy.outcome.to_string()
    }
}

fn format_trigger(deploy: &DeployDetails) -> Option<String> {
    let cause =
        deploy.command.map(|command| command.to_string()).or(deploy.trigger.map(|reason| reason.to_string()))?;
    let actor = deploy.actor.as_ref().map(|actor| format!(" by {actor}")).unwrap_or_default();
    Some(cause + &actor)
}

fn format_duration(started_at: Timestamp, ended_at: Option<Timestamp>) -> String {
    let Some(ended_at) = ended_at else { return "-".into() };
    let duration = get_duration_between(started_at, ended_at);
    if duration < Duration::from_secs(10) {
        return format!("{:.1}s", duration.as_secs_f64());
    }
    humantime::format_duration(Duration::from_secs(duration.as_secs())).to_string()
}
