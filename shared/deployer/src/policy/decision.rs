//! The policy itself: from candidates, confirmations, approvals and the time, to the commit to deploy.

use headsync_config::Site;
use headsync_model::{Approval, Block, Gate, Release, Sha};
use jiff::Timestamp;

use super::candidates::Candidate;
use super::confirmations::ConfirmedCommit;

#[derive(Clone, Copy)]
pub(crate) struct PolicyInputs<'a> {
    pub site: &'a Site,
    /// Newest first.
    pub candidates: &'a [Candidate],
    /// The confirmations of the site in `require.site`.
    pub confirmations: &'a [ConfirmedCommit],
    pub approvals: &'a [Approval],
    /// The commits that `auto_rollback` has rolled back.
    pub rolled_back: &'a [Sha],
    /// The candidate whose deploy has begun and not succeeded.
    pub attempted: Option<&'a Release>,
    pub ignores_skip_markers: bool,
    /// `Some` while the site is frozen.
    pub freeze_end: Option<Timestamp>,
    pub now: Timestamp,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Decision {
    /// The newest eligible candidate.
    pub admitted: Option<Release>,
    /// Why the newest candidate is not eligible.
    pub block: Option<Block>,
    /// The newest candidate that an approval would make eligible, at the latest when a freeze ends.
    pub awaiting_approval: Option<Release>,
    /// When a gate of a candidate that is newer than `admitted` opens.
    pub evaluate_at: Option<Timestamp>,
}

pub(crate) fn decide_release(inputs: PolicyInputs<'_>) -> Decision {
    let mut decision = Decision::default();
    for (release, blocks) in list_blocks(inputs) {
        let Some(first_block) = blocks.first() else {
            decision.admitted = Some(release.clone());
            break;
        };
        if first_block.gate == Gate::Approval {
            decision.awaiting_approval.get_or_insert_with(|| release.clone());
        }
        decision.block.get_or_insert_with(|| first_block.clone());
        decision.evaluate_at = blocks.iter().filter_map(|block| block.until).chain(decision.evaluate_at).min();
    }
    decision
}

/// Each candidate that would not move the site backwards, newest first, with the gates that block it.
pub(crate) fn list_blocks(mut inputs: PolicyInputs<'_>) -> impl Iterator<Item = (&Release, Vec<Block>)> {
    let PolicyInputs { site, candidates, attempted, rolled_back, .. } = inputs;
    let was_sent =
        |candidate: &Candidate| Some(&candidate.release) == attempted || rolled_back.contains(&candidate.release.sha);
    let unsent_count = candidates.iter().take_while(|candidate| !was_sent(candidate)).count();
    let mut count = unsent_count + 1;
    if !site.target.builds_exact_commit() {
        // A target that builds the branch deploys an older commit only by building the head.
        count = 1;
        inputs.ignores_skip_markers |= candidates[..unsent_count].iter().any(|entry| entry.skip_marker.is_none());
    }
    candidates.iter().take(count).map(move |candidate| (&candidate.release, list_candidate_blocks(inputs, candidate)))
}

/// In the order of [`Gate`].
fn list_candidate_blocks(inputs: PolicyInputs<'_>, candidate: &Candidate) -> Vec<Block> {
    let PolicyInputs { site, now, .. } = inputs;
    let release = &candidate.release;
    if inputs.rolled_back.contains(&release.sha) {
        return vec![Block::new(release, Gate::RolledBack, "its deploy failed, and was rolled back", None)];
    }
    if let Some(marker) = &candidate.skip_marker
        && !inputs.ignores_skip_markers
    {
        return vec![Block::new(release, Gate::SkipMarker, &format!("its message contains {marker:?}"), None)];
    }

    let mut blocks = Vec::new();
    if site.require.checks.is_some() {
        let detail = match &candidate.checks {
            Some(verdict) => verdict.describe_block(),
            None => Some("its checks have not been read yet".into()),
        };
        blocks.extend(detail.map(|detail| Block::new(release, Gate::Checks, &detail, None)));
    }
    blocks.extend(find_promotion_block(site, release, inputs.confirmations, now));
    if site.require.approval && !inputs.approvals.iter().any(|approval| approval.sha == release.sha) {
        blocks.push(Block::new(release, Gate::Approval, "it needs an approval", None));
    }
    blocks.extend(inputs.freeze_end.map(|end| Block::for_freeze(release, end)));
    blocks
}

/// `confirmations` are those of the site in `require.site`.
pub(crate) fn find_promotion_block(
    site: &Site,
    release: &Release,
    confirmations: &[ConfirmedCommit],
    now: Timestamp,
) -> Option<Block> {
    let required_site = site.require.site.as_ref()?;
    let Some(confirmed) = confirmations.iter().rfind(|confirmed| confirmed.sha == release.sha) else {
        let detail = format!("`{required_site}` has not confirmed it, or has rolled it back");
        return Some(Block::new(release, Gate::Promotion, &detail, None));
    };
    let soak_end = confirmed.confirmed_at + site.require.soak;
    // Without a soak, a clock that is behind the other worker's must not block the commit.
    (!site.require.soak.is_zero() && now < soak_end).then(|| {
        Block::new(release, Gate::Soak, &format!("its soak on `{required_site}` has not ended"), Some(soak_end))
    })
}
