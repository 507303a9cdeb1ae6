//! "`live` is true": a row that claims a commit is compared with what its current target holds.

use headsync_app::{SiteState, SiteStatus};
use headsync_model::Sha;
use jiff::Timestamp;

use crate::checker::content::{get_held_entities, list_entities};
use crate::checker::violation::{Invariant, Violation};
use crate::simulation::{DeployCall, EnvironmentState, Files, Simulation};

/// The relevant parts of a site's current configuration.
#[derive(Clone, Debug)]
pub struct SiteSpec {
    pub name: String,
    /// The host in its target's URL.
    pub host: &'static str,
    /// The prefixes of its `paths`. Empty for all files.
    pub prefixes: Vec<&'static str>,
    pub has_entities: bool,
    /// Each repo of a pattern has its own content on the target.
    pub is_pattern: bool,
    /// When its target's owner last emptied the target.
    pub emptied_at: Timestamp,
    /// Entities sent before this time may be missing from the ledger, and so may never be deleted.
    pub tracked_since: Timestamp,
}

pub async fn check_live_rows(sim: &Simulation, sites: &[SiteSpec]) -> Option<Violation> {
    let started_at = sim.now();
    let rows = sim.list_statuses().await;
    let state = sim.lock_state();
    rows.iter().find_map(|row| {
        let is_reported_live =
            row.state == SiteState::Live || (row.state == SiteState::Pinned && row.behind_since.is_none());
        if !is_reported_live {
            return None;
        }
        let commit = row.live.as_ref()?;
        let site = sites.iter().find(|site| site.name == row.site)?;
        // A deploy may finish while the rows are read.
        let is_correct = [started_at, sim.now()].into_iter().any(|time| has_commit(&state, site, row, commit, time));
        if is_correct {
            None
        } else {
            Some(Violation::new(Invariant::LiveIsTrue, format!("at {started_at}, {site:?} reads {row:?}")))
        }
    })
}

fn has_commit(state: &EnvironmentState, site: &SiteSpec, row: &SiteStatus, commit: &Sha, time: Timestamp) -> bool {
    let is_relevant = |call: &&DeployCall| {
        let is_erased = row.pull_request.is_none() && call.ended_at < site.emptied_at;
        (&call.payload.site, call.payload.pull_request) == (&site.name, row.pull_request)
            && call.destination.contains(site.host)
            && (!site.is_pattern || row.repo_id == Some(call.payload.repo_id))
            && call.ended_at <= time
            && !is_erased
    };
    let calls: Vec<_> = state.targets.calls.iter().filter(is_relevant).collect();
    if site.has_entities {
        let expected = list_entities(&state.get_commit_files(commit));
        let tracked = calls.iter().copied().filter(|call| site.tracked_since <= call.started_at);
        let has_leftover = get_held_entities(state, tracked.collect()).keys().any(|name| !expected.contains_key(name));
        let held = get_held_entities(state, calls);
        return !has_leftover && expected.iter().all(|(name, files)| held.get(name) == Some(files));
    }
    let select_files = |commit: &Sha| {
        let mut files = Files::clone(&state.get_commit_files(commit));
        files.retain(|path, _| site.prefixes.iter().any(|prefix| path.starts_with(prefix)));
        files
    };
    state.targets.get_served_commit(calls, time).is_some_and(|served| {
        served == commit || !site.prefixes.is_empty() && select_files(served) == select_files(commit)
    })
}
