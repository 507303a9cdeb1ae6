//! Checks the running server or stack through its admin API.

use anyhow::Result;
use headsync_app::{InstallationStatus, SiteState, SiteStatus, is_sweep_overdue};
use headsync_config::Config;
use headsync_http::ServerInfo;
use headsync_model::{GITHUB_SOURCE_NAME, ROOT_INSTALLATION, format_relative_time};
use jiff::Timestamp;
use reqwest::Method;

use crate::client::{AdminClient, Query};
use crate::install::findings::{Findings, MAX_ITEMS_CHECKED};

const MAX_ROWS_READ: usize = 2000;

struct SystemStatus {
    info: ServerInfo,
    installations: Vec<InstallationStatus>,
    unreachable_sites: Vec<SiteStatus>,
}

async fn fetch_status(client: Result<AdminClient>) -> Result<SystemStatus> {
    let client = client?;
    let unreachable_filter = Query::new("behind", true).with("state", SiteState::Unreachable);
    Ok(SystemStatus {
        info: client.call(Method::GET, &["info"]).await?,
        installations: client.list_matching("installations", &Query::default(), MAX_ROWS_READ).await?,
        unreachable_sites: client.list_matching("status", &unreachable_filter, MAX_ROWS_READ).await?,
    })
}

pub async fn check_running_system(findings: &mut Findings, client: Result<AdminClient>, config: &Config) {
    let Some(SystemStatus { info, installations, unreachable_sites }) = findings.record_result(
        "the admin API",
        fetch_status(client).await.map_err(|error| format!("{error:#}")),
        "Start headsync, and set HEADSYNC_URL and HEADSYNC_ADMIN_TOKEN.",
    ) else {
        return;
    };
    if config.sources.iter().len() == 0 {
        return;
    }

    let now = Timestamp::now();
    let sweep_error = match info.swept_at {
        None => Some("there has been none".into()),
        Some(swept_at) if is_sweep_overdue(swept_at, config.reconcile.interval, now) => {
            Some(format!("it was {}", format_relative_time(swept_at, now)))
        }
        Some(_) => None,
    };
    findings.record("the last sweep", sweep_error, "Run `headsync apply`, and read the reconciler's log.");

    let installation_errors = installations.into_iter().filter_map(|row| {
        let rate_limit = row.limited_until.map(|end| format!("its rate limit ends {}", format_relative_time(end, now)));
        let account = row.account.unwrap_or(row.installation.unwrap_or(ROOT_INSTALLATION).to_string());
        let check = match row.source.as_str() {
            GITHUB_SOURCE_NAME => format!("the installation {account}"),
            source => format!("the sweeps of source `{source}`"),
        };
        Some((check, row.error.or(rate_limit)?))
    });
    for (check, error) in installation_errors.take(MAX_ITEMS_CHECKED) {
        let fix = "Restore its access, or lower `budget` under [reconcile].";
        findings.record(check, Some(error), fix);
    }

    // It is normal for a pattern to match a repo that lacks the branch.
    let has_literal_repo = |row: &SiteStatus| config.sites.get(&row.site).is_some_and(|site| !site.repo.is_pattern());
    for row in unreachable_sites.into_iter().filter(has_literal_repo).take(MAX_ITEMS_CHECKED) {
        let fix = "Check `repo` and `branch`, and headsync's access to them.";
        findings.record(format!("the site `{}`", row.site), row.detail, fix);
    }
}
