//! The summary of all rows in a scope.

use headsync_model::Key;
use headsync_storage::Error;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::backlog::{BehindSummary, MAX_URGENT_ROWS};
use super::behind_page::load_indexed_rows;
use super::counts::SiteCounts;
use super::filter::StatusFilter;
use super::fleet_count::FleetCount;
use super::page_builder::PageBuilder;
use super::scan::scan_rows;
use super::search::search_directory;
use super::selection::load_rows_without_rollout;
use super::system_health::{SystemHealth, load_system_health};
use crate::access::Scope;
use crate::health::{HealthSnapshot, MAX_BOUNDED_READS, Row};
use crate::site_status::SiteStatus;

/// The state of every site that the token can read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StatusOverview {
    pub headline: Headline,
    pub counts: SiteCounts,
    /// At most 20 of the rows that are behind, the most urgent first.
    pub urgent: Vec<SiteStatus>,
    /// Null for a token that has a scope.
    pub health: Option<SystemHealth>,
}

/// The overview in English.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Headline {
    /// How many sites are behind.
    pub summary: String,
    /// The cause that the most stalled sites share.
    pub cause: Option<String>,
}

/// The result of counting the rows in a scope.
pub(crate) struct RowCounts {
    pub counts: SiteCounts,
    /// The rows that were found to be behind during this request.
    pub behind_rows: Vec<Row>,
    /// Whether `behind_rows` are all that are behind.
    pub has_all_behind_rows: bool,
    summary: BehindSummary,
}

impl RowCounts {
    fn new(rows: Vec<Row>, has_all_behind_rows: bool) -> Self {
        let (behind_rows, idle_rows): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.is_behind);
        let summary = BehindSummary::new(&behind_rows);
        let mut counts = SiteCounts { is_partial: !has_all_behind_rows, ..SiteCounts::for_behind_rows(&summary) };
        counts.add_idle_rows(&idle_rows);
        Self { counts, behind_rows, has_all_behind_rows, summary }
    }

    fn build_headline(&self) -> Headline {
        let SiteCounts { total, behind, is_partial, behind_counted_at, .. } = self.counts;
        let has_counted_behind = self.has_all_behind_rows || behind_counted_at.is_some();
        let format_count = |count: u64, is_complete: bool| format!("{count}{}", if is_complete { "" } else { "+" });
        let summary = match (behind, total) {
            (0, 0) if !is_partial => "No sites yet".into(),
            (0, _) if !has_counted_behind => "Some sites may be behind".into(),
            (0, 0) => "Sites have not been counted yet".into(),
            (0, _) => "Every site is up to date".into(),
            _ => format!(
                "{} of {} sites {}",
                format_count(behind, has_counted_behind),
                format_count(total, !is_partial),
                if self.summary.has_block { "behind, held or blocked" } else { "behind or held" },
            ),
        };
        Headline { summary, cause: self.summary.cause.clone() }
    }
}

pub(super) async fn load_overview(health: &mut HealthSnapshot<'_>, scope: &Scope) -> Result<StatusOverview, Error> {
    let counted = count_rows(health, scope).await?;
    let headline = counted.build_headline();
    let RowCounts { counts, mut behind_rows, summary, .. } = counted;
    if summary.counted_at.is_some() {
        behind_rows = load_urgent_rows(health, &summary).await?;
    }
    let mut urgent: Vec<_> = behind_rows.into_iter().map(|row| *row.status).collect();
    urgent.sort_by_cached_key(|row| (row.get_urgency(), row.site.clone(), row.repo.clone(), row.pull_request));
    urgent.truncate(MAX_URGENT_ROWS);
    let health = if scope.is_unrestricted() { Some(load_system_health(health, summary.workers).await?) } else { None };
    Ok(StatusOverview { headline, counts, urgent, health })
}

/// Each row is read once, so a row that changes state meanwhile is counted once. `health` must be bounded.
pub(crate) async fn count_rows(health: &mut HealthSnapshot<'_>, scope: &Scope) -> Result<RowCounts, Error> {
    if !scope.is_unrestricted() {
        return count_scoped_rows(health, scope).await;
    }
    let fleet_count = FleetCount::load(health.records).await?;
    if !fleet_count.is_fleet_large(health) {
        let counted = count_first_page(health, scope).await?;
        if counted.has_all_behind_rows {
            return Ok(counted);
        }
    }

    let mut counted = if let Some(rows) = load_indexed_rows(health).await? {
        RowCounts::new(rows, true)
    } else if let Some(summary) = BehindSummary::load_if_current(health).await? {
        let counts = SiteCounts::for_behind_rows(&summary);
        RowCounts { counts, behind_rows: Vec::new(), has_all_behind_rows: false, summary }
    } else {
        // The backlog is newer than the last tick, or ticks have stopped.
        return count_first_page(health, scope).await;
    };
    if let Some(pass) = &fleet_count.finished {
        counted.counts.add_fleet_count(pass, &counted.summary);
    }
    // A pass from before most repos were discovered is only a lower bound.
    let repo_count = health.sweeps.count_repos();
    counted.counts.is_partial = fleet_count.finished.is_none_or(|pass| pass.rollout_count < repo_count / 2);
    Ok(counted)
}

async fn count_scoped_rows(health: &mut HealthSnapshot<'_>, scope: &Scope) -> Result<RowCounts, Error> {
    let has_complete_directory = FleetCount::load(health.records).await?.has_complete_directory();
    let (mut rows, is_last_page) = read_first_page(health, scope).await?;
    let has_all_rows = is_last_page && has_complete_directory;
    if !has_all_rows && let Some(mut behind_rows) = load_indexed_rows(health).await? {
        behind_rows.retain(|row| scope.contains(&row.status.site, &row.status.repo));
        rows.retain(|row| !row.is_behind && behind_rows.iter().all(|behind_row| behind_row.id != row.id));
        rows.extend(behind_rows);
        let mut counted = RowCounts::new(rows, true);
        counted.counts.is_partial = true;
        return Ok(counted);
    }
    Ok(RowCounts::new(rows, has_all_rows))
}

async fn count_first_page(health: &mut HealthSnapshot<'_>, scope: &Scope) -> Result<RowCounts, Error> {
    let (rows, has_all_rows) = read_first_page(health, scope).await?;
    Ok(RowCounts::new(rows, has_all_rows))
}

/// Also returns whether the rows are all that are in `scope`.
async fn read_first_page(health: &mut HealthSnapshot<'_>, scope: &Scope) -> Result<(Vec<Row>, bool), Error> {
    let filter = StatusFilter { limit: Some(MAX_BOUNDED_READS), ..StatusFilter::default() };
    let mut page = PageBuilder::new(scope, &filter);
    if scope.is_unrestricted() {
        scan_rows(health, &mut page, None).await?;
    } else {
        search_directory(health, &mut page, None).await?;
    }
    Ok((page.rows, !page.has_next))
}

/// The current rows of those that were the most urgent in the stored `summary`.
async fn load_urgent_rows(health: &mut HealthSnapshot<'_>, summary: &BehindSummary) -> Result<Vec<Row>, Error> {
    let rollouts = health.get_items(summary.urgent_rollouts.iter().map(Key::for_rollout).collect()).await?;
    let mut rows = health.load_rows(rollouts).await?;
    rows.retain(|row| row.is_behind);
    if summary.no_rollout_count > 0 {
        rows.extend(load_rows_without_rollout(health, &Scope::UNRESTRICTED, &StatusFilter::default()).await?);
    }
    Ok(rows)
}
