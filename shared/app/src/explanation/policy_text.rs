//! Describes which commits a site's policy blocks, and what would admit them.

use headsync_config::Site;
use headsync_deployer::deployment::Rollout;
use headsync_model::{Block, Gate, format_relative_time};
use jiff::Timestamp;

use super::text::Explanation;
use crate::block_text::format_commit_command;

/// The number of blocked commits that an explanation lists. The rest are counted.
const MAX_LISTED_COMMITS: usize = 5;

/// `None` if the policy blocks no commit.
pub(super) fn explain_policy(site: &Site, rollout: &Rollout, now: Timestamp) -> Option<Explanation> {
    explain_blocks(site, rollout, list_blocks_by_commit(site, rollout, now), now)
}

/// The closed gates of each blocked commit, newest first. No inner list is empty.
pub(crate) fn list_blocks_by_commit(site: &Site, rollout: &Rollout, now: Timestamp) -> Vec<Vec<Block>> {
    let candidates = rollout.explain_candidates(site, now).into_iter().map(|(_, blocks)| blocks);
    // The candidates that are older than an eligible one are never deployed.
    let mut commits: Vec<_> = candidates.take_while(|blocks| !blocks.is_empty()).collect();
    // The commit of a suspended retry is not a waiting candidate.
    if let Some(block) = rollout.get_block()
        && !commits.iter().any(|blocks| blocks[0].sha == block.sha)
    {
        commits.push(vec![block.clone()]);
    }
    // A pinned commit, or one whose attempt is open, is deployed despite its gates.
    if !rollout.is_suspended_by_policy() {
        commits.retain(|blocks| Some(&blocks[0].sha) != rollout.get_desired_commit());
    }
    commits
}

pub(super) fn explain_blocks(
    site: &Site,
    rollout: &Rollout,
    mut commits: Vec<Vec<Block>>,
    now: Timestamp,
) -> Option<Explanation> {
    let next_step = describe_remedies(site, rollout, commits.first()?);
    let omitted_count = commits.len().saturating_sub(MAX_LISTED_COMMITS);
    commits.truncate(MAX_LISTED_COMMITS);
    let mut sentences: Vec<_> = commits.iter().map(|blocks| describe_blocked_commit(blocks, now)).collect();
    match omitted_count {
        0 => {}
        1 => sentences.push("1 older commit is also blocked.".into()),
        _ => sentences.push(format!("{omitted_count} older commits are also blocked.")),
    }
    Some(Explanation { sentences, next_step, blocks: commits.concat() })
}

fn describe_blocked_commit(blocks: &[Block], now: Timestamp) -> String {
    let describe_cause = |block: &Block| match block.until {
        Some(until) => format!("{} (until {until:.0}, {})", block.detail, format_relative_time(until, now)),
        None => block.detail.clone(),
    };
    let causes: Vec<_> = blocks.iter().map(describe_cause).collect();
    let noun = if blocks[0].tag.is_some() { "Tag" } else { "Commit" };
    format!("{noun} {} is blocked: {}.", blocks[0].to_release(), causes.join("; "))
}

/// What admits the commit whose closed gates are `blocks`, and how to override the policy.
fn describe_remedies(site: &Site, rollout: &Rollout, blocks: &[Block]) -> String {
    // No other gate matters for a commit that the policy never admits.
    let is_final = |block: &&Block| matches!(block.gate, Gate::RolledBack | Gate::SkipMarker);
    let blocks = blocks.iter().find(is_final).map_or(blocks, std::slice::from_ref);
    let mut remedies: Vec<_> = blocks.iter().filter_map(|block| describe_remedy(site, rollout, block)).collect();
    remedies.dedup();
    if remedies.is_empty() {
        remedies.push("No action is needed: the deploy starts automatically.".into());
    }
    if site.target.builds_exact_commit() && blocks.iter().any(|block| block.gate != Gate::Approval) {
        let command = format_commit_command("pin", site, rollout, &blocks[0].sha);
        remedies.push(format!("`{command}` overrides the policy."));
    }
    remedies.join(" ")
}

/// `None` for a gate that opens with time.
fn describe_remedy(site: &Site, rollout: &Rollout, block: &Block) -> Option<String> {
    Some(match block.gate {
        Gate::Soak | Gate::Freeze => return None,
        Gate::RolledBack => "Push a fix: this commit is not tried again.".into(),
        Gate::SkipMarker => "Push a commit without the marker, which also deploys this commit's changes.".into(),
        Gate::Checks => "Wait for the checks, or rerun those that failed.".into(),
        Gate::Promotion => {
            let required_site = site.require.site.as_deref().unwrap_or_default();
            let repo = if site.repo.is_pattern() { format!(" --repo {}", rollout.get_repo_name()) } else { "".into() };
            format!("`headsync why {required_site}{repo}` explains the required site.")
        }
        Gate::Approval => format!("Run `{}`.", format_commit_command("approve", site, rollout, &block.sha)),
    })
}
