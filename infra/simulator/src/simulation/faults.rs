//! Fault injection. Each `f64` is the probability of the fault for one operation.

use std::time::Duration;

use fastrand::Rng;

#[derive(Clone, Debug, Default)]
pub struct Faults {
    /// The invocation crashes just before or just after a side effect.
    pub crash: f64,
    /// The invocation freezes around a store call, for longer than a lease.
    pub stall: f64,
    pub store_throttled: f64,
    /// A store write is applied, but reports a failure or a conflict.
    pub write_misreported: f64,
    pub index_lag: Duration,
    pub send_failed: f64,
    pub message_lost: f64,
    pub message_repeated: f64,
    pub message_delayed: f64,
    /// Two workers get messages of one FIFO group at once.
    pub group_shared: f64,
    /// Messages stay in their queues.
    pub workers_stopped: bool,
    pub source_error: f64,
    /// A write to a source is applied, but the response is a 502.
    pub source_misreported: f64,
    pub source_throttled: f64,
    /// A repo that exists reads as not found.
    pub source_false_404: f64,
    /// The maximum replication lag of a read from GitHub or GitLab.
    pub source_lag: Duration,
    /// Every request of the reconciler function fails, so convergence depends on webhooks and the due index alone.
    pub sweep_reads_fail: bool,
    pub build_failed: f64,
    /// A build exceeds its timeout, and still finishes later.
    pub build_hung: f64,
    pub callback_lost: f64,
    /// A probe, or a request about a run, fails.
    pub poll_failed: f64,
}

impl Faults {
    /// Draws random rates. About half of the faults are disabled in each run, so that frequent faults do not
    /// hide rare code paths.
    pub fn generate_random(rng: &mut Rng) -> Self {
        let mut draw_up_to = |max: f64| if rng.bool() { rng.f64() * max } else { 0.0 };
        Self {
            crash: draw_up_to(0.03),
            stall: draw_up_to(0.01),
            store_throttled: draw_up_to(0.08),
            write_misreported: draw_up_to(0.08),
            index_lag: Duration::from_secs_f64(draw_up_to(20.0)),
            send_failed: draw_up_to(0.2),
            message_lost: draw_up_to(0.3),
            message_repeated: draw_up_to(0.4),
            message_delayed: draw_up_to(0.3),
            group_shared: draw_up_to(1.0),
            source_error: draw_up_to(0.3),
            source_misreported: draw_up_to(0.2),
            source_throttled: draw_up_to(0.02),
            source_false_404: draw_up_to(0.1),
            // The default `lag_window`, minus the maximum clock skew between two processes.
            source_lag: Duration::from_secs_f64(draw_up_to(3.0)),
            sweep_reads_fail: false,
            workers_stopped: false,
            build_failed: draw_up_to(0.6),
            build_hung: draw_up_to(0.2),
            callback_lost: draw_up_to(0.4),
            poll_failed: draw_up_to(0.5),
        }
    }
}

/// Defeats one of the application's safeguards, to prove that the checker detects the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DisabledSafeguard {
    /// A worker's write succeeds although an event was appended after its read.
    GenerationCheck,
    /// One in three reads returns the lease as expired.
    Lease,
    /// The due index is always empty.
    DueIndex,
    /// A rollout loses the fingerprint of the configuration that it was deployed with.
    Fingerprint,
    /// The store is restored from a backup without `apply_restore`.
    Restore,
    /// A sweep's read of check results reveals no change, so only webhooks do.
    CheckSweep,
    /// The read of check results before a deploy reveals no change.
    CheckVerification,
}
