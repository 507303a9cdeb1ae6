//! Random actions of users and operators that several phases of a chaos run share.

use std::time::Duration;

use fastrand::Rng;
use headsync_model::RepoId;
use jiff::Timestamp;
use tokio::time::sleep;

use crate::simulation::{HostModel, Simulation, Webhook};

/// The path from a host to the receiver, on which webhooks are lost, late, out of order and repeated.
#[derive(Clone, Copy)]
pub struct WebhookNetwork {
    pub loss_rate: f64,
    /// A webhook is resent until it is acknowledged.
    pub retries: bool,
}

impl WebhookNetwork {
    pub fn send_webhook(self, sim: &Simulation, rng: &mut Rng, webhook: Webhook) {
        if rng.f64() < self.loss_rate {
            sim.drop_webhook(&webhook);
            return;
        }
        for webhook in std::iter::repeat_n(webhook, 1 + usize::from(rng.u32(..10) == 0)) {
            let max_delay_ms = if rng.u32(..6) == 0 { 30_000 } else { 200 };
            let sim = sim.clone();
            let delay = rng.u64(..max_delay_ms);
            tokio::spawn(async move {
                sleep(Duration::from_millis(delay)).await;
                while sim.deliver_webhook(&webhook).await.is_none() && self.retries {}
            });
        }
    }
}

/// Waits for a random, often very short, time.
pub async fn wait_between_actions(rng: &mut Rng) {
    let max_delay_ms = [1000, 5000, 60_000][rng.usize(..3)];
    sleep(Duration::from_millis(rng.u64(..max_delay_ms))).await;
}

/// Returns a few paths to write or remove, from a set small enough that pushes often overlap.
pub fn generate_paths(rng: &mut Rng) -> Vec<String> {
    let count = rng.usize(1..5);
    let generate_path = |_| {
        let sign = ["", "-"][rng.usize(..2)];
        let user = rng.char('a'..='b');
        let post = rng.u32(..3);
        let rest =
            ["me.md".to_owned(), format!("posts/{post}/index.md"), format!("posts/{post}/img/1.png"), "x/y".into()];
        format!("{sign}c/{user}/{}", rest[rng.usize(..4)])
    };
    (0..count).map(generate_path).collect()
}

/// Opens, pushes to, rebases, retargets, closes or reopens a pull request, or toggles its draft state. Number 3 is
/// from a fork.
pub fn edit_random_pull(host: &mut HostModel, repo: RepoId, rng: &mut Rng, now: Timestamp) -> Webhook {
    let number = rng.u64(1..4);
    let action = rng.u32(..8);
    host.edit_pull(repo, number, now, |host, pull| {
        pull.is_fork = number == 3;
        if pull.head == pull.base {
            pull.head = host.create_commit(Some(&pull.base));
        } else if !pull.is_open {
            pull.is_open = true;
        } else {
            match action {
                0 | 1 => pull.is_open = false,
                2 => pull.base_branch = if pull.base_branch == "main" { "other" } else { "main" }.into(),
                3 => pull.head = host.create_commit(Some(&pull.base)),
                4 => pull.is_draft ^= true,
                _ => pull.head = host.create_commit(Some(&pull.head)),
            }
        }
    })
}

/// Moves a branch back, replaces its last commit, or deletes it. Returns `None` if the head stays the same.
pub fn rewrite_branch(
    host: &mut HostModel,
    repo: RepoId,
    branch: &str,
    rng: &mut Rng,
    now: Timestamp,
) -> Option<Webhook> {
    let history = &host.repos[&repo].branches[branch];
    let earlier = history[history.len().saturating_sub(rng.usize(2..5))].1.clone();
    let new_head = match rng.u32(..5) {
        0 => None,
        1 | 2 => Some(host.create_commit(earlier.as_ref())),
        _ => earlier,
    };
    if host.repos[&repo].get_head(branch) == new_head.as_ref() {
        return None;
    }
    Some(host.move_branch(repo, branch, new_head, now))
}

pub async fn retry_dead_letters(sim: &Simulation) {
    for letter in sim
        .app()
        .dead_letters
        .list_letters(&headsync_app::Scope::UNRESTRICTED, &Default::default(), None, usize::MAX)
        .await
        .into_iter()
        .flat_map(|letters| letters.items)
    {
        // The list may be stale, in which case the retry fails.
        _ = sim.app().dead_letters.retry_letter(&letter.id).await;
    }
}
