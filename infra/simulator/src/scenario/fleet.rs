//! The repos of an App's customers, which one pattern site follows.

use headsync_model::{GITHUB_SOURCE_NAME, RepoId};

use crate::checker::{self, ExpectedSite, Invariant, Violation};
use crate::simulation::Simulation;

pub fn create_repos(sim: &Simulation, repo_count: usize, installation_count: usize) -> Vec<RepoId> {
    let github = &mut sim.lock_state().github;
    for installation in 1..=installation_count as u64 {
        github.install_app(installation, &format!("customer-{installation}"));
    }
    let create_repo = |number: usize| {
        let installation = (number % installation_count + 1) as u64;
        github.create_repo(&format!("customer-{installation}/site-{number}"), installation)
    };
    (0..repo_count).map(create_repo).collect()
}

pub async fn wait_for_rollouts(sim: &Simulation, rollout_count: usize) {
    while sim.store.count_items("rollouts#") < rollout_count {
        sim.advance_clock(60).await;
    }
}

/// `site` serves the head of each of `repos`, no guarantee was violated, and SQS has dead-lettered no message.
pub async fn check_fleet(sim: &Simulation, site: &str, repos: &[RepoId]) -> Vec<Violation> {
    let build_expectation = |repo: &RepoId| ExpectedSite {
        site: site.into(),
        source: GITHUB_SOURCE_NAME.into(),
        repo: *repo,
        branch: "main".into(),
        is_filtered: false,
    };
    let expected: Vec<_> = repos.iter().map(build_expectation).collect();
    let mut violations = checker::check_convergence(sim, &sim.list_statuses().await, &expected, Invariant::Converges);
    violations.extend(checker::check_safety(sim, &[]));
    violations.extend(checker::check_no_dead_letters(sim).await);
    violations
}
