//! Lambda: each function's processes, their cold starts and timeouts, and the account's concurrency.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use headsync_secrets::Secrets;
use tokio::time::{Instant, sleep, timeout};

use crate::simulation::environment::Environment;
use crate::simulation::parameter_store::{PROCESS_SECRETS, create_secrets};
use crate::simulation::usage::LambdaFunction;

/// Lambda documents none of these three.
const COLD_START_DURATION: Duration = Duration::from_millis(100);
const IDLE_TIMEOUT: Duration = Duration::from_mins(5);
const MAX_PROCESS_AGE: Duration = Duration::from_hours(2);

/// Without quotas the application runs as under `serve`, which has no timeout.
const UNLIMITED_TIMEOUT: Duration = Duration::from_hours(365 * 24);

struct Process<T> {
    services: Arc<T>,
    secrets: Arc<Secrets>,
    started_at: Instant,
    used_at: Instant,
}

/// `T` is the services of one process.
pub(super) struct Function<T> {
    environment: Environment,
    kind: LambdaFunction,
    /// Without quotas, each of these runs any number of invocations at once.
    shared_services: Vec<Arc<T>>,
    create_services: Box<dyn Fn() -> T + Send + Sync>,
    /// The most recently used one is last.
    idle_processes: Mutex<Vec<Process<T>>>,
}

impl<T> Function<T> {
    pub fn new(
        environment: &Environment,
        kind: LambdaFunction,
        shared_services: Vec<Arc<T>>,
        create_services: impl Fn() -> T + Send + Sync + 'static,
    ) -> Self {
        let environment = environment.clone();
        let create_services = Box::new(create_services);
        Self { environment, kind, shared_services, create_services, idle_processes: Mutex::default() }
    }

    pub fn get_shared_services(&self) -> &[Arc<T>] {
        &self.shared_services
    }

    /// As in `template.yaml`.
    pub fn get_timeout(&self) -> Duration {
        if self.environment.get_quotas().is_none() {
            return UNLIMITED_TIMEOUT;
        }
        Duration::from_secs(match self.kind {
            LambdaFunction::Receiver => 10,
            LambdaFunction::Worker => 330,
            LambdaFunction::Reconciler => 180,
        })
    }

    /// Returns `None` if the invocation was throttled, crashed or timed out.
    pub async fn invoke<F: Future>(&self, work: impl FnOnce(Arc<T>) -> F) -> Option<F::Output> {
        let environment = &self.environment;
        let Some(quotas) = environment.get_quotas() else {
            let index = environment.lock_state().rng.usize(..self.shared_services.len());
            return environment.invoke(self.kind, Box::pin(work(self.shared_services[index].clone()))).await;
        };
        if !self.try_reserve_concurrency(quotas.account_concurrency) {
            // The latency of the refusal, without which a sender that retries would never yield.
            sleep(environment.draw_millis(10..30)).await;
            return None;
        }
        let mut process = match self.take_idle_process() {
            Some(process) => process,
            None => self.start_process().await,
        };
        let work = PROCESS_SECRETS.scope(process.secrets.clone(), Box::pin(work(process.services.clone())));
        let result = environment.invoke(self.kind, timeout(self.get_timeout(), work)).await;
        environment.lock_state().running_invocation_count -= 1;
        let Ok(output) = result? else {
            environment.lock_state().usage.timeouts += 1;
            return None;
        };
        process.used_at = Instant::now();
        self.lock_idle_processes().push(process);
        Some(output)
    }

    fn try_reserve_concurrency(&self, limit: usize) -> bool {
        let state = &mut *self.environment.lock_state();
        if state.running_invocation_count >= limit {
            *state.usage.throttled_invocations.entry(self.kind).or_default() += 1;
            return false;
        }
        state.running_invocation_count += 1;
        state.usage.peak_concurrency = state.usage.peak_concurrency.max(state.running_invocation_count);
        true
    }

    fn take_idle_process(&self) -> Option<Process<T>> {
        let mut processes = self.lock_idle_processes();
        std::iter::from_fn(|| processes.pop())
            .find(|process| process.used_at.elapsed() < IDLE_TIMEOUT && process.started_at.elapsed() < MAX_PROCESS_AGE)
    }

    async fn start_process(&self) -> Process<T> {
        self.environment.lock_state().usage.cold_starts += 1;
        sleep(COLD_START_DURATION).await;
        let now = Instant::now();
        let services = Arc::new((self.create_services)());
        Process { services, secrets: create_secrets(&self.environment), started_at: now, used_at: now }
    }

    fn lock_idle_processes(&self) -> MutexGuard<'_, Vec<Process<T>>> {
        self.idle_processes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
