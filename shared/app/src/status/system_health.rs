//! The health of the sources, the workers and the sweeps.

use headsync_config::SourceConfig;
use headsync_model::{Key, SourceId, Stall};
use headsync_source::{Api, Installation, Quota};
use headsync_storage::Error;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::health::HealthSnapshot;

/// The health of everything that sites depend on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SystemHealth {
    /// One entry for each configured source.
    pub sources: Vec<SourceHealth>,
    pub workers: WorkerHealth,
    pub sweeps: SweepHealth,
}

/// One source, as of its latest sweeps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SourceHealth {
    /// The name of the source.
    pub name: String,
    /// The number of its repos that sites follow.
    pub repos: u64,
    /// When its last sweep finished.
    pub swept_at: Option<Timestamp>,
    /// The number of installations, repos and lists of repos that sweeps cannot read.
    pub failures: u64,
    /// The oldest failure, or why the source is not swept. Null if it is healthy.
    pub stall: Option<Stall>,
    /// The REST API's quota of a token. Null for a GitHub App, whose installations each have one.
    pub rest: Option<Quota>,
    /// Until when a rate limit prevents the token from reading pushes.
    pub limited_until: Option<Timestamp>,
}

/// Whether workers finish the work of sites on time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WorkerHealth {
    /// The number of rows whose work is overdue.
    pub stalled: u64,
    /// The oldest overdue work. Null if there is none.
    pub stall: Option<Stall>,
}

impl WorkerHealth {
    pub(super) fn add_stall(&mut self, stall: &Stall) {
        self.stalled += 1;
        if self.stall.as_ref().is_none_or(|oldest| stall.since < oldest.since) {
            self.stall = Some(stall.clone());
        }
    }
}

/// Whether sweeps finish on schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SweepHealth {
    /// When the least recently swept source was last swept.
    pub finished_at: Option<Timestamp>,
    /// Why sweeps are overdue. Null if none is.
    pub stall: Option<Stall>,
}

pub(super) async fn load_system_health(
    health: &HealthSnapshot<'_>,
    workers: WorkerHealth,
) -> Result<SystemHealth, Error> {
    let mut sources = Vec::new();
    for source in health.config.sources.iter() {
        let key = Key::for_installation(source.id.get_root_installation());
        let credential = health.records.load_if_readable::<Installation>(&key).await?;
        sources.push(build_source_health(health, source, credential.map(|stored| stored.record)));
    }
    let sweeps = SweepHealth {
        finished_at: health.sweeps.finish_times.values().min().copied(),
        stall: health.sweeps.overdue.values().min_by_key(|stall| stall.since).cloned(),
    };
    Ok(SystemHealth { sources, workers, sweeps })
}

fn build_source_health(
    health: &HealthSnapshot,
    source: &SourceConfig,
    credential: Option<Installation>,
) -> SourceHealth {
    let (sweeps, now) = (&health.sweeps, health.detector.now);
    let read_failures = sweeps.failures.iter().filter(|((id, _), _)| SourceId::from_scoped_id(*id) == source.id);
    let discovery_failures = sweeps.discovery_failures.iter().filter(|((id, _), _)| *id == source.id);
    let failures: Vec<_> =
        read_failures.map(|(_, (stall, _))| stall).chain(discovery_failures.map(|(_, stall)| stall)).collect();
    let oldest_stall =
        failures.iter().copied().min_by_key(|stall| stall.since).or(sweeps.find_overdue_stall(source.id));
    let credential_error = credential.as_ref().and_then(|credential| credential.last_error.as_ref());
    let token = credential.as_ref().filter(|_| !source.is_app());
    SourceHealth {
        name: source.name.clone(),
        repos: sweeps.repo_counts.get(&source.id).copied().unwrap_or_default(),
        swept_at: sweeps.finish_times.get(&source.id).copied(),
        failures: failures.len() as u64,
        stall: oldest_stall.cloned().or_else(|| Some(Stall::from_source_error(credential_error?, None, now))),
        rest: token.and_then(|token| token.quotas.get(&Api::Rest).copied()),
        limited_until: token.and_then(|token| token.get_rate_limit_end(Api::Rest, now)),
    }
}
