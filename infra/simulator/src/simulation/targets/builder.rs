//! The system behind a site's target. Depending on the site's configuration, it responds when its build is
//! done, sends a callback, starts a run to poll, or builds the branch's head.

use std::time::Duration;

use async_trait::async_trait;
use headsync_model::{BuildResult, Failure, Payload, Run, RunId, RunStatus, get_duration_between};
use headsync_storage::Lease;
use headsync_targets::{DeployOutcome, RunQuery, Target, TargetContext};
use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::sleep;

use crate::simulation::environment::{Environment, get_stall_duration};
use crate::simulation::model::targets::{DeployCall, ScriptedResponse};
use crate::simulation::parameter_store::read_secret;

/// The `confirm.timeout` for a site that is confirmed asynchronously. Only a hung build takes longer.
pub const BUILD_TIMEOUT: Duration = Duration::from_mins(1);

pub(super) struct SimulatedBuilder<'a> {
    pub config: &'a headsync_config::Target,
    pub environment: &'a Environment,
    pub callbacks: &'a UnboundedSender<(Payload, BuildResult)>,
}

fn get_build_result(call: &DeployCall) -> BuildResult {
    BuildResult::from_run_conclusion(
        if call.built_commit.is_some() { "success" } else { "failure" },
        Some("https://builder.invalid/run".into()),
    )
}

impl SimulatedBuilder<'_> {
    fn is_hook(&self) -> bool {
        matches!(self.config, headsync_config::Target::Hook(_))
    }

    fn plan_call(
        &self,
        payload: &Payload,
        draw_duration: impl FnOnce() -> Duration,
    ) -> (DeployCall, Result<DeployOutcome, Failure>) {
        let lookup_keys = [payload.entity.as_ref().map(ToString::to_string), Some(payload.site.clone())];
        let scripted = lookup_keys
            .iter()
            .flatten()
            .find_map(|name| self.environment.lock_state().targets.scripted_responses.get(name).cloned());
        let ScriptedResponse { duration, result } = scripted.unwrap_or_else(|| {
            let duration = draw_duration();
            let is_broken = self.environment.lock_state().targets.is_broken(payload);
            let is_failing = is_broken || self.environment.draw_fault(|faults| faults.build_failed);
            ScriptedResponse {
                duration,
                result: if is_failing { Err(Failure::refused("500")) } else { Ok(DeployOutcome::Live) },
            }
        });
        let started_at = self.environment.now();
        let built_commit = result.is_ok().then(|| payload.sha.clone());
        let ended_at = started_at + duration;
        let call = DeployCall {
            payload: payload.clone(),
            destination: self.config.describe_destination(),
            started_at,
            responded_at: started_at,
            ended_at,
            settled_at: ended_at,
            built_commit,
            caller_stall_duration: get_stall_duration(),
            was_polled: false,
        };
        (call, result)
    }

    async fn build_synchronously(&self, payload: &Payload) -> Result<DeployOutcome, Failure> {
        let environment = self.environment;
        let timeout = self.config.get_timeout();
        // After an unknown outcome the deployer waits one more `timeout`. A hung build ends within that period.
        let draw_duration = || {
            if environment.draw_fault(|faults| faults.build_hung) {
                timeout + timeout.mul_f64(0.8 * environment.lock_state().rng.f64())
            } else {
                environment.draw_millis(500..1500)
            }
        };
        let (call, result) = self.plan_call(payload, draw_duration);
        let duration = get_duration_between(call.started_at, call.ended_at);
        environment
            .lock_state()
            .targets
            .calls
            .push(DeployCall { responded_at: call.started_at + duration.min(timeout), ..call });
        sleep(duration.min(timeout)).await;
        if duration < timeout { result } else { Err(Failure::unknown("timed out")) }
    }

    fn start_build(&self, payload: &Payload) -> DeployOutcome {
        let environment = self.environment;
        let is_hung = payload.callback_url.is_some() && environment.draw_fault(|faults| faults.build_hung);
        let (mut call, _) =
            self.plan_call(payload, || environment.draw_millis(if is_hung { 60_000..200_000 } else { 0..25_000 }));
        call.settled_at = call.ended_at.min(call.started_at + BUILD_TIMEOUT);
        let call_index = {
            let state = &mut *environment.lock_state();
            if self.is_hook() {
                // A hook builds the branch's current head, after any build that is still running.
                let busy_until = state
                    .targets
                    .iter_rollout_calls(payload)
                    .map(|call| call.ended_at)
                    .fold(call.started_at, Timestamp::max);
                let head = state.get_host(payload.get_source_name()).repos[&payload.repo_id]
                    .get_head(payload.git_ref.trim_start_matches("refs/heads/"));
                call.ended_at = busy_until + get_duration_between(call.started_at, call.ended_at);
                call.settled_at = call.started_at;
                call.built_commit = call.built_commit.and(head.cloned());
            } else if payload.callback_url.is_some()
                && let Some(original) =
                    state.targets.iter_rollout_calls(payload).find(|earlier| earlier.payload.id == payload.id)
            {
                // The target honors the idempotency key: a repeat builds nothing and reports the same result.
                call.ended_at = original.ended_at;
                call.settled_at = original.settled_at;
                call.built_commit = original.built_commit.clone();
            }
            state.targets.calls.push(call.clone());
            state.targets.calls.len() as u64 - 1
        };
        if payload.callback_url.is_some() {
            self.schedule_callback(call);
        }
        if self.config.has_runs() {
            DeployOutcome::Started(Run { id: RunId::new(call_index), url: None })
        } else {
            DeployOutcome::Triggered
        }
    }

    fn schedule_callback(&self, call: DeployCall) {
        let environment = self.environment;
        // A late build never loses its callback, because headsync could not detect such a build.
        let is_lost = call.ended_at == call.settled_at && environment.draw_fault(|faults| faults.callback_lost);
        for _ in 0..usize::from(!is_lost) + usize::from(environment.draw_fault(|faults| faults.message_repeated)) {
            let extra_delay = if environment.draw_fault(|faults| faults.message_delayed) {
                environment.draw_millis(0..90_000)
            } else {
                Duration::ZERO
            };
            let delay = get_duration_between(environment.now(), call.ended_at) + extra_delay;
            let callbacks = self.callbacks.clone();
            let call = call.clone();
            tokio::spawn(async move {
                sleep(delay).await;
                _ = callbacks.send((call.payload.clone(), get_build_result(&call)));
            });
        }
    }
}

/// The latency and the faults of a probe, or of a request about a run.
pub(super) async fn simulate_poll_request(environment: &Environment) -> Result<(), Failure> {
    environment.maybe_crash().await;
    sleep(environment.draw_millis(20..200)).await;
    if environment.draw_fault(|faults| faults.poll_failed) { Err(Failure::unavailable("503")) } else { Ok(()) }
}

/// A run's id is the index of its call in `TargetModel::calls`.
fn parse_call_index(run: &RunQuery) -> usize {
    run.id.as_str().parse().expect("the simulated builder created this run id")
}

#[async_trait]
impl Target for SimulatedBuilder<'_> {
    async fn start_deploy(
        &self,
        context: TargetContext<'_>,
        payload: &Payload,
        lease: Lease,
    ) -> Result<DeployOutcome, Failure> {
        read_secret("target").await.map_err(|error| Failure::internal(error, self.environment.now()))?;
        context.check_lease(lease)?;
        self.environment.maybe_crash().await;
        if self.environment.lock_state().targets.crashes_workers {
            self.environment.crash().await;
        }
        let result = if payload.callback_url.is_some() || self.config.has_runs() || self.is_hook() {
            let outcome = self.start_build(payload);
            sleep(self.environment.draw_millis(50..1500)).await;
            Ok(outcome)
        } else {
            self.build_synchronously(payload).await
        };
        self.environment.maybe_crash().await;
        result
    }

    async fn get_run_status(&self, _: TargetContext<'_>, run: &RunQuery) -> Result<RunStatus, Failure> {
        simulate_poll_request(self.environment).await?;
        let environment = self.environment;
        let now = self.environment.now();
        if environment.lock_state().targets.has_lost_runs {
            return Ok(RunStatus::Missing);
        }
        let hang_duration = if environment.draw_fault(|faults| faults.build_hung) {
            Some(environment.draw_millis(60_000..200_000))
        } else {
            None
        };
        let call = &mut environment.lock_state().targets.calls[parse_call_index(run)];
        // Only a run that headsync polls can hang, because headsync cannot act on any other.
        let is_first_poll = !std::mem::replace(&mut call.was_polled, true);
        if is_first_poll
            && now < call.ended_at
            && let Some(extension) = hang_duration
        {
            call.ended_at += extension;
            call.settled_at = call.started_at + BUILD_TIMEOUT;
        }
        Ok((call.ended_at <= now).then(|| get_build_result(call)).into())
    }

    async fn cancel_run(&self, _: TargetContext<'_>, run: &RunQuery) -> Result<(), Failure> {
        simulate_poll_request(self.environment).await?;
        let now = self.environment.now();
        let call = &mut self.environment.lock_state().targets.calls[parse_call_index(run)];
        if now < call.ended_at {
            call.ended_at = now;
            call.settled_at = call.settled_at.min(now);
            call.built_commit = None;
        }
        Ok(())
    }
}
