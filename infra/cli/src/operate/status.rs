//! `headsync status`

use std::cmp::Reverse;
use std::io::{IsTerminal, Write, stdout};
use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use headsync_app::{InstallationStatus, SiteState, SiteStatus};
use headsync_model::GITHUB_SOURCE_NAME;
use headsync_source::Quota;
use strum::VariantNames;

use super::windows::format_window_table;
use crate::arguments::{AdminUrl, OutputFormat};
use crate::client::{AdminClient, Query};
use crate::output::{escape_text, format_commit, format_table, print_line};

/// For the tables of windows and installations, which other commands show in full.
const MAX_SUMMARY_ROWS: usize = 10;

/// The largest `limit` that the API accepts.
const MAX_PAGE_SIZE: usize = 2000;

const WATCH_INTERVAL: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Args {
    /// Show only this site
    site: Option<String>,
    /// Show only the sites whose name, repo or repo's name without its owner starts with this text
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Show only the sites of this source
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Show only previews
    #[arg(long)]
    previews: bool,
    /// Show only this repo
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// Show only the preview of this pull request
    #[arg(long, value_name = "NUMBER")]
    pr: Option<u64>,
    /// Show only the sites in this state
    #[arg(long, value_parser = PossibleValuesParser::new(SiteState::VARIANTS))]
    state: Option<String>,
    /// Show only the sites that are behind, stalled, unreachable, blocked, paused or pinned, most urgent first
    #[arg(long)]
    behind: bool,
    /// Show at most this many rows
    #[arg(long, short = 'n')]
    limit: Option<usize>,
    /// The page to show, where each page has --limit rows
    #[arg(long, default_value = "1", requires = "limit")]
    page: NonZeroUsize,
    /// Refresh the output every two seconds
    #[arg(long)]
    watch: bool,
    /// Instead of the sites, show each source's or installation's quota and the longest time to detect a lost push
    #[arg(long, conflicts_with_all = ["site", "repo", "search", "source", "previews"])]
    installations: bool,
    #[command(flatten)]
    admin_url: AdminUrl,
    #[command(flatten)]
    format: OutputFormat,
}

pub async fn show_status(args: Args) -> Result<()> {
    let client = args.admin_url.create_client().await?;
    if !args.watch {
        return print_status(&args, &client).await;
    }
    loop {
        if stdout().is_terminal() {
            write!(stdout(), "{CLEAR_SCREEN}")?;
        }
        // The loop continues after an error, because the server may be restarting.
        if let Err(error) = print_status(&args, &client).await {
            print_line(escape_text(&format!("{error:#}")))?;
        }
        tokio::time::sleep(WATCH_INTERVAL).await;
    }
}

async fn print_status(args: &Args, client: &AdminClient) -> Result<()> {
    if args.installations {
        return args.format.print(&list_installations(client).await?[..], format_installation_table);
    }

    let filter = Query::default()
        .with_optional("site", args.site.as_ref())
        .with_optional("repo", args.repo.as_ref())
        .with_optional("search", args.search.as_ref())
        .with_optional("source", args.source.as_ref())
        .with_optional("previews", args.previews.then_some(true))
        .with_optional("pr", args.pr)
        .with_optional("state", args.state.as_ref())
        .with_optional("behind", args.behind.then_some(true));
    args.format.print(&list_sites(args, client, &filter).await?[..], format_site_table)?;

    if !args.format.json && filter.is_empty() {
        print_summary_table(&client.list_all("windows").await?, format_window_table, "window list")?;
        print_summary_table(&list_installations(client).await?, format_installation_table, "status --installations")?;
    }
    Ok(())
}

/// The rows of the page that `args` selects, in the order in which they are printed.
async fn list_sites(args: &Args, client: &AdminClient, filter: &Query) -> Result<Vec<SiteStatus>> {
    let limit = args.limit.unwrap_or(usize::MAX);
    let skipped_count = limit.saturating_mul(args.page.get() - 1);
    let sort_by_name = |sites: &mut [SiteStatus]| {
        sites.sort_by(|a, b| (&a.site, &a.repo, a.pull_request).cmp(&(&b.site, &b.repo, b.pull_request)));
    };
    // The most urgent rows are known only once every row that is behind has been read.
    if args.limit.is_some() && !args.behind {
        let row_count = skipped_count.saturating_add(limit);
        let query = filter.clone().with("limit", row_count.clamp(1, MAX_PAGE_SIZE));
        let mut sites = client.list_matching::<SiteStatus>("status", &query, row_count).await?;
        sites.drain(..skipped_count.min(sites.len()));
        sort_by_name(&mut sites);
        return Ok(sites);
    }

    let mut sites = client.list_matching::<SiteStatus>("status", filter, usize::MAX).await?;
    sort_by_name(&mut sites);
    // A row whose state changes between two requests can be on both pages.
    sites.dedup_by(|a, b| (&a.site, a.repo_id, a.pull_request) == (&b.site, b.repo_id, b.pull_request));
    if args.behind {
        sites.sort_by_key(SiteStatus::get_urgency);
    }
    Ok(sites.into_iter().skip(skipped_count).take(limit).collect())
}

/// Sorted by descending staleness bound.
async fn list_installations(client: &AdminClient) -> Result<Vec<InstallationStatus>> {
    let mut installations = client.list_all::<InstallationStatus>("installations").await?;
    installations.sort_by_key(|row| (Reverse(row.staleness_bound_s.unwrap_or(u64::MAX)), row.installation));
    Ok(installations)
}

fn print_summary_table<T>(rows: &[T], format_rows: fn(&[T]) -> String, full_command: &str) -> Result<()> {
    let (shown, omitted) = rows.split_at(rows.len().min(MAX_SUMMARY_ROWS));
    if !shown.is_empty() {
        print_line(format!("\n{}", format_rows(shown)))?;
    }
    if !omitted.is_empty() {
        print_line(format!("… and {} more: see `{full_command}`.", omitted.len()))?;
    }
    Ok(())
}

pub fn format_site_table(sites: &[SiteStatus]) -> String {
    if sites.is_empty() {
        return "No sites.".into();
    }
    let rows = sites.iter().map(|row| {
        let details = [
            row.describe_hold(),
            row.building_since.map(|since| format!("building since {since:.0}")),
            row.describe_problems(),
            row.next_at.map(|at| format!("next attempt at {at:.0}")),
            row.describe_block(),
        ];
        [
            row.site.clone(),
            prefix_with_source(&row.source, &row.repo),
            row.format_ref().unwrap_or_else(|| "-".into()),
            row.state.to_string(),
            format_commit(row.desired.as_ref()),
            format_commit(row.live.as_ref()),
            details.into_iter().flatten().collect::<Vec<_>>().join("; "),
        ]
    });
    format_table(["SITE", "REPO", "BRANCH", "STATE", "DESIRED", "LIVE", "DETAIL"], rows)
}

fn prefix_with_source(source: &str, name: &str) -> String {
    if source == GITHUB_SOURCE_NAME { name.into() } else { format!("{source}:{name}") }
}

fn format_installation_table(installations: &[InstallationStatus]) -> String {
    let format_quota =
        |quota: Option<Quota>| quota.map_or("-".into(), |quota| format!("{}/{}", quota.remaining, quota.limit));
    let rows = installations.iter().map(|row| {
        let name = row.account.clone().or(row.installation.map(|id| id.to_string()));
        let staleness_bound = match row.staleness_bound_s {
            Some(seconds) => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
            None => "unbounded".into(),
        };
        let detail = row.error.clone().or(row.limited_until.map(|until| format!("rate-limited until {until:.0}")));
        [
            prefix_with_source(&row.source, name.as_deref().unwrap_or("(credential)")),
            row.repos.to_string(),
            format_quota(row.rest),
            format_quota(row.graphql),
            staleness_bound,
            detail.unwrap_or_default(),
        ]
    });
    format_table(["INSTALLATION", "REPOS", "REST LEFT", "GRAPHQL LEFT", "LOST PUSH FOUND WITHIN", "DETAIL"], rows)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn site_table_shows_branches_previews_and_holds() {
        let production = SiteStatus {
            site: "docs".into(),
            source: GITHUB_SOURCE_NAME.into(),
            repo: "acme/docs".into(),
            git_ref: Some("refs/heads/main".into()),
            state: SiteState::Paused,
            desired: "b".repeat(40).try_into().ok(),
            live: "a".repeat(40).try_into().ok(),
            hold: serde_json::from_value(json!({ "since": "2027-01-01T00:00:00Z", "by": "ada", "reason": "freeze" }))
                .unwrap(),
            ..SiteStatus::default()
        };
        let preview = SiteStatus {
            source: "forge".into(),
            pull_request: Some(7),
            state: SiteState::Retrying,
            next_at: "2027-01-01T00:05:00Z".parse().ok(),
            live: None,
            hold: None,
            ..production.clone()
        };
        insta::assert_snapshot!(format_site_table(&[production, preview]), @r"
        SITE  REPO             BRANCH  STATE     DESIRED  LIVE     DETAIL
        docs  acme/docs        main    paused    bbbbbbb  aaaaaaa  held by ada: freeze
        docs  forge:acme/docs  #7      retrying  bbbbbbb  -        next attempt at 2027-01-01T00:05:00Z
        ");
    }

    #[test]
    fn site_table_shows_blocks_tags_and_expiries_with_escaped_names() {
        let create_row = |site: &str, state, block| SiteStatus {
            site: site.into(),
            source: GITHUB_SOURCE_NAME.into(),
            repo: "acme/docs".into(),
            git_ref: Some("refs/heads/main".into()),
            state,
            blocked_by: serde_json::from_value(block).unwrap(),
            ..SiteStatus::default()
        };
        let sha = "b".repeat(40);
        let time = "2027-01-04T07:00:00Z";
        let approval = json!({ "sha": sha, "tag": "v2\u{202e}", "gate": "approval", "detail": "not approved" });
        let freeze = json!({ "sha": sha, "gate": "freeze", "detail": "a freeze\u{1b}[2J", "until": time });
        let rows = [
            SiteStatus {
                tag: Some("v1".into()),
                unblock_command: Some("headsync approve a bbbbbbbbbbbb".into()),
                ..create_row("a", SiteState::Blocked, approval)
            },
            create_row("b", SiteState::Blocked, freeze),
            SiteStatus {
                hold: serde_json::from_value(json!({ "since": time, "by": "ada", "until": time })).unwrap(),
                ..create_row("c", SiteState::Paused, json!(null))
            },
        ];
        insta::assert_snapshot!(format_site_table(&rows), @r"
        SITE  REPO       BRANCH  STATE    DESIRED  LIVE  DETAIL
        a     acme/docs  v1      blocked  -        -     v2\u{202e} (bbbbbbb) is blocked: not approved; run `headsync approve a bbbbbbbbbbbb`
        b     acme/docs  main    blocked  -        -     bbbbbbb is blocked until 2027-01-04T07:00:00Z: a freeze\u{1b}[2J
        c     acme/docs  main    paused   -        -     held by ada; resumes at 2027-01-04T07:00:00Z
        ");
    }

    #[test]
    fn installation_table_shows_quotas_and_staleness_bounds() {
        let quota = json!({ "limit": 5000, "remaining": 4200, "resets_at": "2027-01-01T01:00:00Z" });
        let installations: Vec<_> = serde_json::from_value(json!([
            { "source": "github", "installation": 1, "account": "acme", "repos": 30, "rest": quota, "staleness_bound_s": 90 },
            { "source": "github", "repos": 2, "limited_until": "2027-01-01T01:00:00Z" },
        ]))
        .unwrap();
        insta::assert_snapshot!(format_installation_table(&installations), @r"
        INSTALLATION  REPOS  REST LEFT  GRAPHQL LEFT  LOST PUSH FOUND WITHIN  DETAIL
        acme          30     4200/5000  -             1m 30s
        (credential)  2      -          -             unbounded               rate-limited until 2027-01-01T01:00:00Z
        ");
    }
}
