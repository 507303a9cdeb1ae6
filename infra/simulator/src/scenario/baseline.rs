//! The baseline sweep that headsync is compared with. It shares no code with the reconciler.

use std::collections::VecDeque;
use std::time::Duration;

use headsync_model::{RefUpdate, RepoId, Sha, WebhookEvent};
use headsync_source::{Auth, Head, Source};
use tokio::time::{Instant, sleep_until};

use crate::simulation::Simulation;

const INTERVAL: Duration = Duration::from_mins(5);
/// 200 requests a minute, the same as headsync's default.
const REQUEST_BUDGET: usize = 1000;

/// Every five minutes: one conditional request for each repo, least recently checked first.
/// A repo that has moved is handed to the same workers that a webhook would reach.
pub async fn run_sweep_loop(sim: Simulation, auth: Auth, repos: Vec<RepoId>) {
    let mut queue = VecDeque::from(repos);
    loop {
        let started_at = Instant::now();
        let mut failed = Vec::new();
        for repo in queue.drain(..REQUEST_BUDGET.min(queue.len())).collect::<Vec<_>>() {
            let last_sent = get_last_sent_commit(&sim, repo);
            let repo_info = sim.lock_state().github.get_repo_info(repo);
            let Ok(head) = sim.github.get_head(auth.clone(), &repo_info.name, "main", last_sent.as_ref()).await.result
            else {
                failed.push(repo);
                continue;
            };
            queue.push_back(repo);
            if let Some(Head::At(sha)) = head.filter(|head| Some(head) != last_sent.clone().map(Head::At).as_ref()) {
                let update = RefUpdate::new(last_sent, Some(sha));
                let webhook = sim.lock_state().github.create_webhook(WebhookEvent::Push {
                    repo: repo_info,
                    branch: "main".into(),
                    update,
                });
                sim.deliver_webhook(&webhook).await;
            }
        }
        for repo in failed.into_iter().rev() {
            queue.push_front(repo);
        }
        sleep_until(started_at + INTERVAL).await;
    }
}

/// The commit that was last sent to the repo's target, or else the adopted commit.
fn get_last_sent_commit(sim: &Simulation, repo: RepoId) -> Option<Sha> {
    let state = sim.lock_state();
    let sent =
        state.targets.calls.iter().rfind(|call| call.payload.repo_id == repo).map(|call| call.payload.sha.clone());
    sent.or_else(|| state.github.repos[&repo].branches["main"][0].1.clone())
}
