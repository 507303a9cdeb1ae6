//! The application's outbound ports: deploy targets, probes, and the requests of rules and debounced calls.

use std::cmp::Reverse;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use async_trait::async_trait;
use headsync_config::Escaping;
use headsync_model::{BuildResult, Failure, Payload, Sha};
use headsync_targets::{
    Destination, EventPublisher, OutboundRequest, OutboundResponse, PageProbe, ProbePage, RepositoryDispatchTarget,
    RequestSender, RuleSecrets, Target, TargetFactory, WorkflowTarget,
};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::sleep;

use crate::simulation::environment::Environment;
use crate::simulation::model::targets::{PageKind, SentRequest};
use crate::simulation::targets::builder::{SimulatedBuilder, simulate_poll_request};

pub struct SimulatedTargets {
    pub(crate) environment: Environment,
    pub(crate) callbacks: UnboundedSender<(Payload, BuildResult)>,
}

impl TargetFactory for SimulatedTargets {
    fn create_target<'a>(&'a self, config: &'a headsync_config::Target) -> Box<dyn Target + 'a> {
        match config {
            // The production code of these two kinds runs against the simulated GitHub.
            headsync_config::Target::Workflow(config) => Box::new(WorkflowTarget::new(config)),
            headsync_config::Target::RepositoryDispatch(config) => Box::new(RepositoryDispatchTarget::new(config)),
            _ => Box::new(SimulatedBuilder { config, environment: &self.environment, callbacks: &self.callbacks }),
        }
    }
}

#[async_trait]
impl RequestSender for SimulatedTargets {
    async fn send_request(&self, request: OutboundRequest) -> Result<OutboundResponse, Failure> {
        let environment = &self.environment;
        environment.maybe_crash().await;
        let url = match &request.destination {
            Destination::Configured(url) => {
                url.as_template().map(|url| url.render_sample(Escaping::Url)).unwrap_or_default()
            }
            Destination::Trusted(url) | Destination::Untrusted(url, _) => url.to_string(),
        };
        let scripted = environment.lock_state().targets.scripted_responses.get(&url).cloned();
        let is_outage =
            scripted.as_ref().is_some_and(|scripted| scripted.result.as_ref().is_err_and(|error| error.is_outage));
        let (duration, is_accepted) = scripted.map_or_else(
            || (environment.draw_millis(20..1500), !environment.draw_fault(|faults| faults.build_failed)),
            |scripted| (scripted.duration, scripted.result.is_ok()),
        );
        let started_at = environment.now();
        let number = environment.lock_state().targets.requests.len();
        environment.lock_state().targets.requests.push(SentRequest {
            url,
            request,
            started_at,
            responded_at: started_at + duration,
            is_accepted,
        });
        sleep(duration).await;
        environment.maybe_crash().await;
        let (status, body) = if is_accepted {
            (200, format!(r#"{{"number":{number}}}"#))
        } else if is_outage {
            (503, "{}".into())
        } else {
            (500, String::new())
        };
        Ok(OutboundResponse {
            status,
            content_type: (!body.is_empty()).then(|| "application/json".into()),
            body,
            ..OutboundResponse::default()
        })
    }
}

#[async_trait]
impl EventPublisher for SimulatedTargets {
    async fn publish_event(&self, _: &headsync_config::EventBridgeTarget, _: &str, _: String) -> Result<(), Failure> {
        Err(Failure::refused("the simulation has no event bus"))
    }
}

#[async_trait]
impl RuleSecrets for SimulatedTargets {
    async fn get_variable(&self, name: &str) -> Result<Option<String>, Failure> {
        Ok(Some(format!("the-value-of-{name}")))
    }

    fn mask_secrets(&self, text: &str) -> String {
        text.to_owned()
    }
}

#[async_trait]
impl PageProbe for SimulatedTargets {
    async fn probe_page(
        &self,
        _: &headsync_config::TemplateOrSecret,
        payload: &Payload,
        commits: &[Sha],
    ) -> Result<ProbePage, Failure> {
        simulate_poll_request(&self.environment).await?;
        let targets = &self.environment.lock_state().targets;
        let now = self.environment.now();
        let mut builds: Vec<_> = targets
            .iter_rollout_calls(payload)
            .filter(|call| call.built_commit.is_some() && call.ended_at <= now)
            .collect();
        builds.sort_by_key(|call| Reverse(call.ended_at));
        let served_commit = targets.get_served_commit(builds.iter().copied(), now);
        let previous =
            builds.iter().filter_map(|call| call.built_commit.as_ref()).find(|sha| Some(*sha) != served_commit);
        let (previous, digest) = match &targets.page {
            PageKind::Fixed(page) => return page.clone(),
            PageKind::BuildNumber => (served_commit.and(previous), builds.len() as u64),
            PageKind::CommitOnly => (None, 0),
            PageKind::CurrentTime => (None, now.as_second().cast_unsigned()),
        };
        let mut hasher = DefaultHasher::new();
        (served_commit.map(Sha::as_str), digest).hash(&mut hasher);
        let listed_commits = served_commit.into_iter().chain(previous).filter(|sha| commits.contains(sha));
        Ok(ProbePage { commits: listed_commits.cloned().collect(), digest: hasher.finish(), age: Duration::ZERO })
    }
}
