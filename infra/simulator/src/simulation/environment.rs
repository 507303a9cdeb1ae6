//! State that all simulated services share: the clock, the random number generator, the faults and the usage
//! counters.

use std::cell::Cell;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fastrand::Rng;
use futures::future::{AbortHandle, Abortable};
use headsync_config::SourceKind;
use headsync_model::{Clock, GITHUB_SOURCE_NAME, RandomSource, Sha, SourceId, Task};
use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, sleep};

use crate::simulation::faults::{DisabledSafeguard, Faults};
use crate::simulation::model::commits::Files;
use crate::simulation::model::host::HostModel;
use crate::simulation::model::targets::TargetModel;
use crate::simulation::quotas::{Quotas, RateLimiter, Resource};
use crate::simulation::usage::{LambdaFunction, Usage};

/// 2030-01-01, on the hour.
const EPOCH_SECONDS: i64 = 1_893_456_000;

/// Receives the function of each invocation that ends, and whether it crashed.
type InvocationObserver = Arc<dyn Fn(LambdaFunction, bool) + Send + Sync>;

pub struct EnvironmentState {
    pub rng: Rng,
    pub faults: Faults,
    pub disabled_safeguard: Option<DisabledSafeguard>,
    pub usage: Usage,
    /// `None` unless quotas are enabled.
    pub limiter: Option<RateLimiter>,
    pub(super) running_invocation_count: usize,
    pub invocation_observer: Option<InvocationObserver>,
    /// Whether `usage` counts compressed item sizes, as AWS does. Compression takes a third of a run's time.
    pub counts_compressed_size: bool,
    /// An invocation that started at a lower count crashes at its next side effect.
    pub restart_count: u64,
    pub github: HostModel,
    /// The hosts of the `[[source]]` tables.
    pub(super) other_hosts: Vec<HostModel>,
    pub targets: TargetModel,
}

impl EnvironmentState {
    pub fn iter_hosts(&self) -> impl Iterator<Item = &HostModel> {
        std::iter::once(&self.github).chain(&self.other_hosts)
    }

    /// # Panics
    /// If no host was added for the source named `source`.
    pub fn get_host(&self, source: &str) -> &HostModel {
        self.iter_hosts().find(|host| host.source == source).expect("the source's host was added")
    }

    /// # Panics
    /// If no host was added for the source named `source`.
    pub fn get_host_mut(&mut self, source: &str) -> &mut HostModel {
        let mut hosts = std::iter::once(&mut self.github).chain(&mut self.other_hosts);
        hosts.find(|host| host.source == source).expect("the source's host was added")
    }

    /// The files of `commit`, whichever host has it.
    pub fn get_commit_files(&self, commit: &Sha) -> Arc<Files> {
        self.iter_hosts().find_map(|host| host.commits.find_files(commit)).unwrap_or_default()
    }
}

#[derive(Clone)]
pub struct Environment {
    state: Arc<Mutex<EnvironmentState>>,
    started_at: Instant,
}

struct Invocation {
    function: LambdaFunction,
    abort_handle: AbortHandle,
    restart_count: u64,
    /// The sum of the injected stalls so far.
    stall_duration: Cell<Duration>,
}

tokio::task_local! {
    static INVOCATION: Invocation;
    pub(super) static CURRENT_TASK: Task;
}

/// The task of the queue message that the caller is handling.
pub(super) fn get_current_task() -> Option<Task> {
    CURRENT_TASK.try_with(Task::clone).ok()
}

/// How long the caller's invocation has been stalled in total.
pub(super) fn get_stall_duration() -> Duration {
    INVOCATION.try_with(|invocation| invocation.stall_duration.get()).unwrap_or_default()
}

impl Environment {
    pub fn new(seed: u64) -> Self {
        let state = EnvironmentState {
            rng: Rng::with_seed(seed),
            faults: Faults::default(),
            disabled_safeguard: None,
            usage: Usage::default(),
            limiter: None,
            running_invocation_count: 0,
            invocation_observer: None,
            counts_compressed_size: false,
            restart_count: 0,
            github: HostModel::new(GITHUB_SOURCE_NAME, SourceId::GITHUB, SourceKind::GitHub),
            other_hosts: Vec::new(),
            targets: TargetModel::default(),
        };
        Self { state: Arc::new(Mutex::new(state)), started_at: Instant::now() }
    }

    pub fn lock_state(&self) -> MutexGuard<'_, EnvironmentState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The true time. Each process sees it through a [`SkewedClock`].
    pub fn now(&self) -> Timestamp {
        Timestamp::constant(EPOCH_SECONDS, 0) + self.started_at.elapsed()
    }

    pub fn draw_fault(&self, get_rate: impl Fn(&Faults) -> f64) -> bool {
        let mut state = self.lock_state();
        let rate = get_rate(&state.faults);
        rate > 0.0 && state.rng.f64() < rate
    }

    pub fn draw_millis(&self, range: Range<u64>) -> Duration {
        Duration::from_millis(self.lock_state().rng.u64(range))
    }

    /// Runs `work` as one Lambda invocation. Returns `None` if the invocation crashed.
    pub async fn invoke<T>(&self, function: LambdaFunction, work: impl Future<Output = T>) -> Option<T> {
        let (abort_handle, registration) = AbortHandle::new_pair();
        let started_at = Instant::now();
        let restart_count = self.lock_state().restart_count;
        let invocation = Invocation { function, abort_handle, restart_count, stall_duration: Cell::default() };
        let result = INVOCATION.scope(invocation, Abortable::new(work, registration)).await.ok();
        self.lock_state().usage.record_invocation(function, started_at.elapsed());
        let observer = self.lock_state().invocation_observer.clone();
        if let Some(observer) = observer {
            observer(function, result.is_none());
        }
        result
    }

    pub fn get_quotas(&self) -> Option<Quotas> {
        self.lock_state().limiter.as_ref().map(|limiter| limiter.quotas)
    }

    /// Calls `update` only if quotas are enabled and the caller is an invocation. An operator's call is not limited.
    pub(super) fn update_limiter<R>(&self, update: impl FnOnce(&mut RateLimiter) -> R) -> Option<R> {
        self.lock_state().limiter.as_mut().filter(|_| self.get_current_function().is_some()).map(update)
    }

    /// Consumes one unit of `resource`, or returns its name if it is throttled.
    pub(super) fn admit_request(&self, resource: Resource) -> Result<(), String> {
        let admit = |limiter: &mut RateLimiter| {
            limiter.check_capacity(std::slice::from_ref(&resource), self.now().as_second())?;
            limiter.consume_units(resource, 1.0);
            Ok(())
        };
        self.update_limiter(admit).unwrap_or(Ok(()))
    }

    /// Returns `None` in an operator's call, into which no fault is injected.
    pub fn get_current_function(&self) -> Option<LambdaFunction> {
        INVOCATION.try_with(|invocation| invocation.function).ok()
    }

    /// Marks a point between two side effects, where the invocation may crash.
    pub async fn maybe_crash(&self) {
        let Ok(restart_count) = INVOCATION.try_with(|invocation| invocation.restart_count) else { return };
        if self.draw_fault(|faults| faults.crash) || restart_count < self.lock_state().restart_count {
            self.crash().await;
        }
    }

    pub async fn crash(&self) {
        INVOCATION.with(|invocation| invocation.abort_handle.abort());
        std::future::pending::<()>().await;
    }

    pub async fn maybe_stall(&self) {
        if self.get_current_function() == Some(LambdaFunction::Worker) && self.draw_fault(|faults| faults.stall) {
            let duration = self.draw_millis(1000..120_000);
            INVOCATION.with(|invocation| invocation.stall_duration.update(|total| total + duration));
            sleep(duration).await;
        }
    }
}

impl RandomSource for Environment {
    fn next_u64(&self) -> u64 {
        self.lock_state().rng.u64(..)
    }
}

/// The clock of one process.
pub struct SkewedClock {
    pub environment: Environment,
    pub skew: SignedDuration,
}

impl Clock for SkewedClock {
    fn now(&self) -> Timestamp {
        self.environment.now() + self.skew
    }
}
