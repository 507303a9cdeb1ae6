//! One rollout, its configuration and a clock.

use std::time::Duration;

use headsync_config::{Config, Site};
use headsync_config_store::ActiveConfig;
use headsync_model::{BuildResult, CommandOrigin, DeployReason, Failure, Payload, RolloutId, Sha};
use headsync_storage::Error;
use headsync_targets::DeployOutcome;
use jiff::Timestamp;

use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::call::StepContext;
use crate::deployment::transitions::command::{RolloutCommand, apply_command};
use crate::deployment::transitions::head_update::apply_head_update;
use crate::deployment::transitions::invariants::restore_invariants;
use crate::deployment::transitions::outcome::apply_build_result;
use crate::deployment::transitions::step::{Step, StepResult, begin_next_step, finish_step};
use crate::repository::HeadUpdate;

pub const HTTP_TARGET: &str =
    "target = { kind = 'http', url = 'http://127.0.0.1:9', timeout = '10s', secret.env = 'SIGNING_KEY' }";
pub const DEBOUNCE: Duration = Duration::from_secs(5);
pub const START_TIME: Timestamp = Timestamp::constant(1_800_000_000, 0);
const LEASE_HOLDER: u64 = 7;

pub fn create_sha(hex_digit: char) -> Sha {
    hex_digit.to_string().repeat(40).try_into().unwrap()
}

pub fn parse_config(site_keys: &str) -> Config {
    let site = "name = 'docs'\nrepo = 'acme/docs'\ndebounce = '5s'\nmax_wait = '12s'";
    Config::parse(&format!("[github]\ntoken.env = 'TOKEN'\n[[site]]\n{site}\n{site_keys}")).unwrap()
}

pub struct Fixture {
    pub id: RolloutId,
    pub rollout: Rollout,
    /// Leaked, so that a test can hold a `&Site` while it changes the fixture.
    pub config: &'static ActiveConfig,
    pub now: Timestamp,
    observation_count: u64,
}

impl Fixture {
    /// A site with an HTTP target and `site_keys`.
    pub fn new(site_keys: &str) -> Self {
        Self::for_target(HTTP_TARGET, site_keys)
    }

    pub fn for_target(target: &str, site_keys: &str) -> Self {
        let file = parse_config(&format!("{target}\n{site_keys}"));
        let config = ActiveConfig::default().with_file(&file, START_TIME).unwrap();
        Self {
            id: RolloutId { site: "docs".into(), repo: 1, pull_request: None },
            rollout: Rollout::default(),
            config: Box::leak(Box::new(config)),
            now: START_TIME,
            observation_count: 0,
        }
    }

    pub fn get_site(&self) -> &'static Site {
        self.config.sites.get(&self.id.site).unwrap()
    }

    pub fn list_events(&self) -> Vec<HistoryEvent> {
        self.rollout.history.iter_indexed().map(|(_, entry)| entry.event).collect()
    }

    pub fn advance_clock(&mut self, duration: Duration) {
        self.now += duration;
    }

    /// Applies `transition` as the store does: followed by `restore_invariants`.
    pub fn apply_transition<R>(&mut self, transition: impl FnOnce(&mut Rollout, &StepContext, Timestamp) -> R) -> R {
        let context = StepContext {
            config: self.config,
            initial_config_state: self.rollout.config,
            lease_holder: LEASE_HOLDER,
            callback_base: Some("http://127.0.0.1:9"),
        };
        let result = transition(&mut self.rollout, &context, self.now);
        restore_invariants(&mut self.rollout, self.now);
        result
    }

    /// An update that is newer than all earlier ones.
    pub fn create_update(&mut self, sha: Option<Sha>) -> HeadUpdate {
        self.observation_count += 1;
        HeadUpdate {
            observation: self.observation_count,
            repo_name: "acme/docs".into(),
            repo_spec: "acme/docs".into(),
            git_ref: "refs/heads/main".into(),
            sha,
            reason: DeployReason::Webhook,
            adopt: false,
            error: None,
            is_retired: false,
            delivery_guid: None,
            push: None,
            preview: None,
            has_returned: false,
            candidates: None,
        }
    }

    pub fn apply_update(&mut self, update: &HeadUpdate) {
        let id = self.id.clone();
        self.apply_transition(|rollout, context, now| apply_head_update(rollout, &id, update, context.config, 0, now));
    }

    pub fn push_commit(&mut self, hex_digit: char) {
        let update = self.create_update(Some(create_sha(hex_digit)));
        self.apply_update(&update);
    }

    pub fn adopt_commit(&mut self, hex_digit: char) {
        let update = self.create_update(Some(create_sha(hex_digit)));
        self.apply_update(&HeadUpdate { adopt: true, ..update });
    }

    pub fn begin_step(&mut self) -> Option<Step> {
        self.apply_transition(begin_next_step)
    }

    /// Advances the clock to the next attempt, and returns the step that is then due.
    pub fn await_step(&mut self) -> Step {
        self.now = self.now.max(self.rollout.get_next_attempt_time().expect("an attempt is pending"));
        self.begin_step().expect("a step is due")
    }

    pub fn finish_step(&mut self, step: &Step, result: StepResult) -> Option<Step> {
        let site = self.get_site();
        self.apply_transition(|rollout, context, now| finish_step(rollout, site, context, step, &result, now))
    }

    /// Performs the next step, which must be a call, with `response`. Returns the call's payload.
    pub fn complete_call(&mut self, response: Result<DeployOutcome, Failure>) -> Payload {
        let step = self.await_step();
        let Step::Call(call) = &step else { panic!("expected a call, found {step:?}") };
        self.finish_step(&step, StepResult::Called(response));
        call.payload.clone()
    }

    pub fn deploy_commit(&mut self, hex_digit: char) {
        self.push_commit(hex_digit);
        self.complete_call(Ok(DeployOutcome::Live));
    }

    pub fn send_callback(&mut self, deploy_sequence: u64, conclusion: &str) {
        let site = self.get_site();
        let result = BuildResult::from_run_conclusion(conclusion, None);
        self.apply_transition(|rollout, _, now| {
            apply_build_result(rollout, Some(site), deploy_sequence, &result, 0, now)
        });
    }

    pub fn execute_command(&mut self, command: RolloutCommand) -> Result<Option<u64>, Error> {
        let site = self.get_site();
        let origin = CommandOrigin::from_actor("ada");
        self.apply_transition(|rollout, context, now| {
            apply_command(rollout, context.config, site, &command, &origin, now)
        })
    }
}
