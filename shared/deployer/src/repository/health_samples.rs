//! Records and lists health samples. A sample whose values are all zero is not stored.

use std::collections::BTreeMap;

use headsync_model::{Key, KeyRange, RepoId, boxed_future};
use headsync_storage::{Error, RecordStore};

use super::health_sample::HealthSample;

/// Each period has this many records, because the workers for one sweep's pushes would contend for a single one.
const SHARD_COUNT: u64 = 32;

#[derive(Clone)]
pub struct HealthSamples {
    records: RecordStore,
}

impl HealthSamples {
    pub fn new(records: RecordStore) -> Self {
        Self { records }
    }

    /// One sample for each period of the last day, oldest first.
    #[boxed_future]
    pub async fn list_samples(&self) -> Result<Vec<HealthSample>, Error> {
        let first_start =
            HealthSample::get_period_start(self.records.now() - HealthSample::RETENTION) + HealthSample::PERIOD;
        let period_count = HealthSample::RETENTION.div_duration_f32(HealthSample::PERIOD) as u32;
        let mut samples: BTreeMap<_, _> = (0..period_count)
            .map(|index| first_start + HealthSample::PERIOD * index)
            .map(|start| (start, HealthSample { start, ..HealthSample::default() }))
            .collect();
        for shard in self.records.list::<HealthSample>(&KeyRange::for_health_samples(first_start)).await? {
            if let Some(sample) = samples.get_mut(&shard.record.start) {
                sample.stale_s = sample.stale_s.max(shard.record.stale_s);
                sample.found += shard.record.found;
            }
        }
        Ok(samples.into_values().collect())
    }

    /// `stale_s` is the number of seconds that the most stale site has been behind or stalled.
    #[boxed_future]
    pub async fn record_staleness(&self, stale_s: u64) {
        if stale_s > 0 {
            self.update_sample(0, |sample| sample.stale_s = sample.stale_s.max(stale_s)).await;
        }
    }

    pub(super) async fn record_found_push(&self, repo: RepoId) {
        self.update_sample(repo % SHARD_COUNT, |sample| sample.found += 1).await;
    }

    /// A failure is only logged, so that a chart never fails the caller's work.
    async fn update_sample(&self, shard: u64, change: impl Fn(&mut HealthSample) + Send + Sync) {
        let start = HealthSample::get_period_start(self.records.now());
        let update = |sample: &mut HealthSample, _| {
            sample.start = start;
            change(sample);
        };
        if let Err(error) = self.records.load_and_update(Key::for_health_sample(start, shard), update).await {
            tracing::warn!(%error, "a health sample was not stored");
        }
    }
}
