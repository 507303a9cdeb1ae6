//! The status row of one site on one repo.

use headsync_config::Site;
use headsync_deployer::deployment::{Deploy, Rollout, RolloutPhase};
use headsync_model::{Block, Hold, RepoId, RolloutId, Sha, Stall, StallKind, to_native_id};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray, VariantNames};
use utoipa::ToSchema;

use crate::block_text::{describe_block, format_unblock_command};

/// The state of a site on one repo.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SiteState {
    /// The target has confirmed the desired commit.
    Live,
    /// The commit was assumed to be live when the repo was first seen, and nothing has been deployed since.
    Adopted,
    /// The target accepted the commit, but nothing has confirmed that it is live.
    Triggered,
    /// A deploy is pending, or the branch has not been read yet.
    #[default]
    Waiting,
    /// A request to the target, or a sync, is in progress.
    Deploying,
    /// The last attempt failed, and another is scheduled.
    Retrying,
    /// The deploy has used all of its attempts, and is a dead letter.
    Dead,
    /// The site's policy holds back its newest commit. `blocked_by` says why.
    Blocked,
    /// An operator has paused the site.
    Paused,
    /// An operator has pinned the site to a commit.
    Pinned,
    /// The repo or the branch cannot be read.
    Unreachable,
    /// A record of the site cannot be decoded.
    Corrupt,
}

impl From<RolloutPhase> for SiteState {
    fn from(phase: RolloutPhase) -> Self {
        match phase {
            RolloutPhase::Waiting => Self::Waiting,
            RolloutPhase::Calling | RolloutPhase::Syncing => Self::Deploying,
            RolloutPhase::Confirming | RolloutPhase::Unconfirmed => Self::Triggered,
            RolloutPhase::Retrying => Self::Retrying,
            RolloutPhase::Dead => Self::Dead,
            RolloutPhase::Blocked => Self::Blocked,
            RolloutPhase::Unreachable => Self::Unreachable,
            RolloutPhase::Adopted => Self::Adopted,
            RolloutPhase::Live => Self::Live,
        }
    }
}

/// The status of one site on one repo, or of one preview.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SiteStatus {
    /// The name of the site.
    pub site: String,
    /// The name of the site's source.
    #[serde(default)]
    pub source: String,
    /// The repo as `owner/name`, or the site's pattern if the row stands for all of its repos.
    pub repo: String,
    /// The source's id of the repo. Null until the repo is found.
    #[schema(value_type = Option<u64>)]
    pub repo_id: Option<RepoId>,
    /// The git ref that the site follows.
    #[serde(rename = "ref")]
    pub git_ref: Option<String>,
    /// The number of the pull request, for a preview.
    pub pull_request: Option<u64>,
    pub state: SiteState,
    /// The last observed commit of `ref`.
    pub head: Option<Sha>,
    /// The commit that the site should show: the pinned commit, or else the newest that its policy admits.
    pub desired: Option<Sha>,
    /// The tag of `desired`, if the site follows tags.
    #[serde(default)]
    pub tag: Option<String>,
    /// The last commit that the target accepted.
    pub triggered: Option<Sha>,
    /// The commit that the site is confirmed to show.
    pub live: Option<Sha>,
    /// The number of the latest deploy. It never decreases.
    pub sequence: u64,
    /// The number of failed attempts of the current deploy.
    pub attempts: u32,
    /// When the next attempt is due.
    pub next_at: Option<Timestamp>,
    /// Since when a change has been waiting for a successful deploy.
    pub behind_since: Option<Timestamp>,
    /// Since when the deploy has been queued by its builder's `limit`.
    pub queued_since: Option<Timestamp>,
    /// When the running attempt started.
    pub building_since: Option<Timestamp>,
    /// Since when the probe has not shown the deployed commit.
    pub drifted_since: Option<Timestamp>,
    /// The pause or pin, if there is one.
    pub hold: Option<Hold>,
    /// Why the site's policy does not admit its newest commit. An older commit may be deploying meanwhile.
    #[serde(default)]
    pub blocked_by: Option<Box<Block>>,
    /// The command that opens the gate in `blocked_by`. Absent if no command does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unblock_command: Option<String>,
    /// The link that the builder reported.
    pub url: Option<String>,
    /// The last error, the progress of a sync, or the reason for the state.
    pub detail: Option<String>,
    /// What keeps the site from converging.
    #[serde(default)]
    pub stall: Option<Stall>,
}

impl SiteStatus {
    pub(crate) fn for_rollout(site: &Site, rollout: &Rollout) -> Self {
        let id = rollout.get_id();
        let state = compute_state(rollout);
        let block = rollout.get_block();
        let attempts = rollout.get_attempts();
        let queued_since = rollout.get_queued_since();
        let building_since = match attempts {
            Some(attempts) if attempts.is_in_flight() && describe_sync_progress(rollout).is_none() => {
                Some(attempts.last_attempt_at)
            }
            _ => None,
        };
        Self {
            site: id.site.clone(),
            source: site.source.clone(),
            repo: rollout.get_repo_name().into(),
            repo_id: Some(to_native_id(id.repo)),
            git_ref: Some(rollout.get_git_ref().into()),
            pull_request: id.pull_request,
            state,
            head: rollout.get_head().cloned(),
            desired: rollout.get_desired_commit().cloned(),
            tag: rollout.get_desired_tag().map(str::to_owned),
            triggered: rollout.get_triggered_commit().cloned(),
            live: rollout.get_live_commit().cloned(),
            sequence: rollout.get_sequence(),
            attempts: attempts.map_or(0, |attempts| attempts.failure_count),
            next_at: if queued_since.is_some() { None } else { rollout.get_next_attempt_time() },
            behind_since: if state == SiteState::Blocked { None } else { rollout.get_behind_since() },
            queued_since,
            building_since,
            drifted_since: rollout.get_drifted_since(),
            hold: rollout.get_hold().cloned(),
            blocked_by: block.cloned().map(Box::new),
            unblock_command: block.and_then(|block| format_unblock_command(site, rollout, block)),
            url: rollout.get_build_url().map(str::to_owned),
            detail: describe_detail(rollout),
            stall: None,
        }
    }

    /// A `waiting` row with only the site's name and its configured `repo`.
    pub(crate) fn for_site(site: &Site) -> Self {
        Self { site: site.name.clone(), source: site.source.clone(), repo: site.repo.to_string(), ..Self::default() }
    }

    /// The row of a site that has no readable rollout because of `stall`.
    pub(crate) fn for_stalled_site(site: &Site, id: Option<&RolloutId>, stall: &Stall) -> Self {
        let mut status = Self {
            repo_id: id.map(|id| to_native_id(id.repo)),
            pull_request: id.and_then(|id| id.pull_request),
            ..Self::for_site(site)
        };
        status.apply_ref_stall(stall);
        status
    }

    /// Applies a stall of the ref that the site follows. A row that is not behind stops claiming to be
    /// current if its source is failing or has an overdue update.
    pub(crate) fn apply_ref_stall(&mut self, stall: &Stall) {
        let is_idle = self.behind_since.is_none();
        let state = match stall.kind {
            StallKind::Record => Some(SiteState::Corrupt),
            StallKind::Source if is_idle => Some(SiteState::Unreachable),
            StallKind::Workers if is_idle => Some(SiteState::Waiting),
            _ => None,
        };
        if let Some(state) = state {
            self.state = state;
            self.detail = Some(stall.cause.clone());
        }
        // Stopped sweeps do not prove that a push was missed, so any other stall takes precedence.
        if self.stall.is_none() || stall.kind != StallKind::Sweeps {
            self.stall = Some(stall.clone());
        }
    }

    /// Sets `behind_since` to `since`, unless it is already earlier.
    pub(crate) fn mark_behind(&mut self, since: Timestamp) {
        self.behind_since = Some(self.behind_since.map_or(since, |current| current.min(since)));
    }

    /// A sort key that puts the most urgent row first.
    pub fn get_urgency(&self) -> (usize, Timestamp) {
        let is_failing = self.state == SiteState::Retrying || self.drifted_since.is_some() || self.stall.is_some();
        let criteria_by_urgency = [
            matches!(self.state, SiteState::Dead | SiteState::Corrupt),
            self.state == SiteState::Unreachable,
            is_failing,
            matches!(self.state, SiteState::Paused | SiteState::Pinned | SiteState::Blocked),
            self.behind_since.is_some(),
        ];
        let rank = criteria_by_urgency.into_iter().take_while(|is_met| !is_met).count();
        (rank, self.behind_since.unwrap_or(Timestamp::MAX))
    }

    /// Since when the site is, or may be, out of date. A site that is held or blocked, or whose repo or
    /// branch is gone, counts only while it has a stall.
    pub fn get_stale_since(&self) -> Option<Timestamp> {
        let stalled_since = self.stall.as_ref().map(|stall| stall.since);
        match self.state {
            SiteState::Paused | SiteState::Pinned | SiteState::Blocked | SiteState::Unreachable => stalled_since,
            _ => self.behind_since.into_iter().chain(stalled_since).min(),
        }
    }

    /// The pull request as "#7", the desired tag, or else the followed ref without its prefix.
    pub fn format_ref(&self) -> Option<String> {
        if let Some(number) = self.pull_request {
            return Some(format!("#{number}"));
        }
        let git_ref = self.git_ref.as_deref();
        let short_ref = git_ref.and_then(|name| name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/tags/")));
        self.tag.as_deref().or(short_ref).or(git_ref).map(str::to_owned)
    }

    /// The hold, and when it expires.
    pub fn describe_hold(&self) -> Option<String> {
        let hold = self.hold.as_ref()?;
        let expiry = hold.until.map(|until| format!("; resumes at {until:.0}")).unwrap_or_default();
        Some(hold.describe() + &expiry)
    }

    /// `blocked_by`, followed by `unblock_command`.
    pub fn describe_block(&self) -> Option<String> {
        let command = self.unblock_command.as_ref().map(|command| format!("; run `{command}`")).unwrap_or_default();
        Some(describe_block(self.blocked_by.as_ref()?) + &command)
    }

    /// `detail`, followed by the stall's `cause` if the two differ.
    pub fn describe_problems(&self) -> Option<String> {
        match (&self.detail, self.stall.as_ref().map(|stall| &stall.cause)) {
            (Some(detail), Some(cause)) if detail != cause => Some(format!("{detail}; {cause}")),
            (detail, cause) => detail.as_ref().or(cause).cloned(),
        }
    }
}

/// A hold takes precedence over the phase, except that a failed rollback reads `dead`.
fn compute_state(rollout: &Rollout) -> SiteState {
    let phase = rollout.get_phase();
    if rollout.is_paused() {
        SiteState::Paused
    } else if rollout.get_pin().is_some() && phase != RolloutPhase::Dead {
        SiteState::Pinned
    } else {
        phase.into()
    }
}

fn describe_sync_progress(rollout: &Rollout) -> Option<String> {
    if SiteState::from(rollout.get_phase()) != SiteState::Deploying {
        return None;
    }
    let progress = rollout.get_sync_progress()?;
    Some(format!("{} of {} entities synced", progress.synced_count, progress.entity_count))
}

/// The most relevant of the rollout's errors and conditions.
fn describe_detail(rollout: &Rollout) -> Option<String> {
    let details_by_relevance = [
        rollout.get_source_error().map(str::to_owned),
        rollout.get_queued_since().map(|_| "queued by its builder's `limit`".into()),
        rollout.get_verification_error().map(str::to_owned),
        rollout.get_planning_error().map(str::to_owned),
        describe_sync_progress(rollout),
        rollout.get_deploy().and_then(Deploy::get_poll_error).map(str::to_owned),
        rollout.get_attempts().and_then(|attempts| attempts.last_error.clone()),
        rollout.get_probe_error().map(|error| format!("drifted: {error}")),
        rollout.get_drifted_since().map(|_| "drifted: the probe no longer names the commit that was deployed".into()),
        rollout.is_unverified().then_some("restored from a backup, so the target's commit is unknown".into()),
        rollout.has_rebuild_check().then_some("the probe's page is unchanged since the previous build".into()),
    ];
    details_by_relevance.into_iter().flatten().next()
}

#[cfg(test)]
mod tests {
    use super::*;

    const EARLY: Timestamp = Timestamp::constant(100, 0);
    const LATE: Timestamp = Timestamp::constant(200, 0);

    fn create_row(state: SiteState, behind_since: Option<Timestamp>) -> SiteStatus {
        SiteStatus { state, behind_since, ..SiteStatus::default() }
    }

    #[test]
    fn source_stall_changes_the_state_only_of_a_row_that_is_not_behind() {
        let stall = Stall::new(StallKind::Source, LATE, "502");
        let mut idle = create_row(SiteState::Live, None);
        idle.apply_ref_stall(&stall);
        assert_eq!((idle.state, idle.detail.as_deref()), (SiteState::Unreachable, Some("502")));

        let mut behind = create_row(SiteState::Retrying, Some(EARLY));
        behind.apply_ref_stall(&stall);
        assert_eq!((behind.state, behind.stall), (SiteState::Retrying, Some(stall)));
    }

    #[test]
    fn stopped_sweeps_do_not_replace_another_stall() {
        let target_stall = Stall::new(StallKind::Target, EARLY, "500");
        let mut row = SiteStatus { stall: Some(target_stall.clone()), ..create_row(SiteState::Retrying, Some(EARLY)) };
        row.apply_ref_stall(&Stall::new(StallKind::Sweeps, LATE, "no sweep has finished"));
        assert_eq!(row.stall, Some(target_stall));
    }

    #[test]
    fn held_row_is_stale_only_while_it_is_stalled() {
        let mut row = create_row(SiteState::Pinned, Some(EARLY));
        assert_eq!(row.get_stale_since(), None);
        row.stall = Some(Stall::new(StallKind::Rollback, LATE, "not live yet"));
        assert_eq!(row.get_stale_since(), Some(LATE));
        row.state = SiteState::Retrying;
        assert_eq!(row.get_stale_since(), Some(EARLY));
    }

    #[test]
    fn urgency_orders_by_state_and_then_by_time_behind() {
        let rows = [
            create_row(SiteState::Dead, Some(LATE)),
            create_row(SiteState::Unreachable, None),
            SiteStatus { drifted_since: Some(LATE), ..create_row(SiteState::Pinned, None) },
            create_row(SiteState::Paused, None),
            create_row(SiteState::Waiting, Some(EARLY)),
            create_row(SiteState::Waiting, Some(LATE)),
            create_row(SiteState::Live, None),
        ];
        assert!(rows.is_sorted_by(|first, second| first.get_urgency() < second.get_urgency()));
    }
}
