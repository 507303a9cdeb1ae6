//! One tick of the schedule: enqueue overdue work, sweep, and measure health.

use std::sync::Arc;

use headsync_deployer::reconciler::{Reconciler, SweepReport, SweepTrigger};
use headsync_model::boxed_future;
use headsync_storage::Error;
use jiff::Timestamp;

use crate::dead_letters::RecordReset;
use crate::gauges::Gauges;

#[derive(Clone)]
pub struct Reconciliation {
    pub(crate) reconciler: Arc<Reconciler>,
    pub(crate) gauges: Gauges,
    pub(crate) record_reset: RecordReset,
}

impl Reconciliation {
    #[boxed_future]
    pub async fn reconcile(&self, trigger: SweepTrigger) -> Result<SweepReport, Error> {
        // Every step runs before any error is returned. A broken queue or index must not stop the sweep,
        // and the gauges report those very failures.
        let enqueue_result = self.reconciler.enqueue_overdue_tasks().await;
        let sweep_result = self.reconciler.start_cycle(trigger).await;
        let health_result = self.update_health().await;
        let report = SweepReport { woken: enqueue_result?, ..sweep_result?.unwrap_or_default() };
        health_result?;
        if report.woken + report.changed + report.deferred > 0 {
            tracing::info!(report.woken, report.checked, report.changed, report.deferred, report.requests, "swept");
        }
        Ok(report)
    }

    /// Enqueues a sweep, so that it need not wait for the schedule.
    #[boxed_future]
    pub async fn request_sweep(&self) {
        self.reconciler.request_cycle().await;
    }

    #[boxed_future]
    pub async fn get_last_sweep_time(&self) -> Result<Option<Timestamp>, Error> {
        self.reconciler.get_last_sweep_time().await
    }

    async fn update_health(&self) -> Result<(), Error> {
        self.gauges.measure_health().await?;
        self.record_reset.prune_letters().await
    }
}
