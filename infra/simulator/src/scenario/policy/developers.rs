//! What developers and their CI do to a repo.

use std::time::Duration;

use fastrand::Rng;
use headsync_model::{RepoId, Sha, WebhookEvent};
use headsync_source::CheckState;
use jiff::Timestamp;
use tokio::time::sleep;

use crate::checker::PolicySpec;
use crate::scenario::activity::WebhookNetwork;
use crate::scenario::policy::sites::CHECK_NAMES;
use crate::simulation::{HostModel, Simulation, Webhook};

const BRANCH: &str = "main";

/// The longest time from the start of a CI run to its result.
const MAX_CI_DURATION_MS: u64 = 60_000;

#[derive(Clone)]
pub struct Developers {
    pub sim: Simulation,
    pub source: &'static str,
    pub network: WebhookNetwork,
    /// Check and tag webhooks are never sent, so the host cannot redeliver them either.
    pub loses_all_policy_webhooks: bool,
}

impl Developers {
    pub fn perform_action(&self, repo: RepoId, rng: &mut Rng) {
        match rng.u32(..100) {
            0..40 => self.push_commit(repo, rng),
            40..45 => self.merge_side_branch(repo, rng),
            45..52 => self.force_push(repo, rng),
            52..75 => self.rerun_check(repo, rng),
            _ => self.change_tag(repo, rng),
        }
    }

    /// Selects one of the branch's newest commits.
    pub fn draw_recent_commit(&self, repo: RepoId, rng: &mut Rng) -> Sha {
        let state = self.sim.lock_state();
        let host = state.get_host(self.source);
        let head = host.repos[&repo].get_head(BRANCH).expect("the branch is never deleted");
        let depth = [0, 0, 0, 1, 1, 2, 3][rng.usize(..7)];
        host.commits.iter_first_parents(head).take(depth + 1).last().unwrap_or(head).clone()
    }

    /// Applies `edit` to the host, sends its webhook, and returns the branch's head.
    fn edit_host(&self, repo: RepoId, rng: &mut Rng, edit: impl FnOnce(&mut HostModel, Timestamp) -> Webhook) -> Sha {
        let webhook = edit(self.sim.lock_state().get_host_mut(self.source), self.sim.now());
        if !self.loses_all_policy_webhooks || matches!(webhook.event, WebhookEvent::Push { .. }) {
            self.network.send_webhook(&self.sim, rng, webhook);
        }
        let state = self.sim.lock_state();
        state.get_host(self.source).repos[&repo].get_head(BRANCH).expect("the branch is never deleted").clone()
    }

    fn push_commit(&self, repo: RepoId, rng: &mut Rng) {
        let message = if rng.u32(..6) == 0 { PolicySpec::SKIP_MARKER.to_uppercase() } else { "Edit".into() };
        let sha = self.edit_host(repo, rng, |host, now| host.push_commit_with_message(repo, BRANCH, &message, now));
        if rng.u32(..8) == 0 {
            let site = ["staging", "production", "docs", "releases"][rng.usize(..4)];
            self.sim.lock_state().targets.broken_commits.entry(site.into()).or_default().insert(sha.clone());
        }
        self.start_ci(repo, &sha, rng);
    }

    /// The side branch's commit passes its checks, and must still never be deployed.
    fn merge_side_branch(&self, repo: RepoId, rng: &mut Rng) {
        let parent = self.draw_recent_commit(repo, rng);
        let sha = self.edit_host(repo, rng, |host, now| {
            let side = host.create_commit(Some(&parent));
            for name in CHECK_NAMES {
                host.set_check(repo, &side, name, CheckState::Success, now);
            }
            host.merge_commit(repo, BRANCH, &side, now)
        });
        self.start_ci(repo, &sha, rng);
    }

    /// Resets the branch to a recent commit, and may add a new commit to it.
    fn force_push(&self, repo: RepoId, rng: &mut Rng) {
        let earlier = self.draw_recent_commit(repo, rng);
        let is_head = self.sim.lock_state().get_host(self.source).repos[&repo].get_head(BRANCH) == Some(&earlier);
        let adds_commit = is_head || rng.bool();
        let sha = self.edit_host(repo, rng, |host, now| {
            let head = if adds_commit { host.create_commit(Some(&earlier)) } else { earlier };
            host.move_branch(repo, BRANCH, Some(head), now)
        });
        if adds_commit {
            self.start_ci(repo, &sha, rng);
        }
    }

    fn start_ci(&self, repo: RepoId, sha: &Sha, rng: &mut Rng) {
        for name in CHECK_NAMES {
            let result = match rng.u32(..20) {
                0 => continue,
                1 => CheckState::Skipped,
                2..5 => CheckState::Failure,
                _ => CheckState::Success,
            };
            self.schedule_results(repo, sha.clone(), name, [CheckState::Pending, result], rng);
        }
    }

    fn rerun_check(&self, repo: RepoId, rng: &mut Rng) {
        use CheckState::{Failure, Pending, Success};
        let sha = self.draw_recent_commit(repo, rng);
        let states = [[Pending, Success], [Pending, Failure], [Failure, Success], [Success, Failure]][rng.usize(..4)];
        self.schedule_results(repo, sha, CHECK_NAMES[usize::from(rng.u32(..3) == 0)], states, rng);
    }

    /// Reports the first of `states` within two seconds, and the second when the run ends.
    fn schedule_results(&self, repo: RepoId, sha: Sha, name: &'static str, states: [CheckState; 2], rng: &mut Rng) {
        let (developers, mut rng) = (self.clone(), rng.fork());
        tokio::spawn(async move {
            let max_duration_ms = if rng.bool() { MAX_CI_DURATION_MS } else { MAX_CI_DURATION_MS / 10 };
            for (state, max_delay_ms) in states.into_iter().zip([2000, max_duration_ms]) {
                sleep(Duration::from_millis(rng.u64(..max_delay_ms))).await;
                developers.edit_host(repo, &mut rng, |host, now| host.set_check(repo, &sha, name, state, now));
            }
        });
    }

    /// Creates, moves or deletes a tag near the highest version, or creates a tag that is not a release.
    fn change_tag(&self, repo: RepoId, rng: &mut Rng) {
        let commit = self.draw_recent_commit(repo, rng);
        let highest = {
            let state = self.sim.lock_state();
            let model = &state.get_host(self.source).repos[&repo];
            (0..100).rfind(|minor| model.get_tag_at(&format!("v1.{minor}.0"), Timestamp::MAX).is_some()).unwrap_or(0)
        };
        let (name, commit) = match rng.u32(..12) {
            0..5 => (format!("v1.{}.0", highest + 3), Some(commit)),
            5 => (format!("v1.{highest}.0"), Some(commit)),
            6 | 7 => (format!("v1.{}.0", highest.max(1) - 1), Some(commit)),
            8..11 => (format!("v1.{highest}.0"), None),
            _ => (["v2.0.0", "v1.99.0-rc.1", "nightly"][rng.usize(..3)].into(), Some(commit)),
        };
        if commit.is_some() || self.sim.lock_state().get_host(self.source).repos[&repo].tags.contains_key(&name) {
            self.edit_host(repo, rng, |host, now| host.move_tag(repo, &name, commit, now));
        }
    }
}
