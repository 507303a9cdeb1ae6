//! Describes a rollout's hold and the progress of its deploy.

use headsync_config::Site;
use headsync_deployer::deployment::Rollout;
use headsync_model::{Hold, Sha, format_relative_time};
use headsync_storage::Attempts;
use jiff::Timestamp;

use super::text::Explanation;
use crate::site_status::{SiteState, SiteStatus};

const NO_ACTION_NEEDED: &str = "No action is needed: headsync continues automatically.";

/// Explains the hold of `rollout`, if any, and the deploy work that continues despite the hold.
pub(super) fn explain_rollout(site: &Site, rollout: &Rollout, now: Timestamp) -> Explanation {
    let progress = ProgressText::new(site, rollout, now).explain_progress();
    let Some(hold) = rollout.get_hold() else { return progress };
    if rollout.is_torn_down() {
        return progress;
    }
    let mut sentences = vec![describe_hold(site, hold, now)];
    let mut next_step = format!("Run `headsync resume {}`.", rollout.format_cli_arguments(site));
    if let Some(until) = hold.until {
        sentences.push(format!("The pause expires at {until:.0}, {}.", format_relative_time(until, now)));
        next_step = format!("Wait, or run `headsync resume {}`.", rollout.format_cli_arguments(site));
    }
    if rollout.requires_teardown() {
        sentences.push(format!("{}, and the preview is not torn down until it is resumed.", describe_closure(rollout)));
    } else if hold.pin.is_some() && rollout.get_behind_since().is_some() {
        // Resuming would undo a rollback that is not live yet.
        sentences.extend(progress.sentences);
        next_step = progress.next_step;
    } else if rollout.get_attempts().is_some_and(Attempts::is_in_flight) {
        sentences.extend(progress.sentences);
    }
    Explanation::from_sentences(sentences, next_step)
}

fn describe_hold(site: &Site, hold: &Hold, now: Timestamp) -> String {
    format!(
        "Site `{}` was {}{}{}, {}, so no push is deployed.",
        site.name,
        hold.pin.as_ref().map_or("paused".into(), |pin| format!("pinned to commit {}", pin.as_short_str())),
        hold.actor.as_ref().map(|actor| format!(" by {actor}")).unwrap_or_default(),
        hold.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default(),
        format_relative_time(hold.since, now),
    )
}

/// Why a preview is, or will be, torn down.
fn describe_closure(rollout: &Rollout) -> &'static str {
    if rollout.is_draft_preview() {
        "The pull request is a draft on a site with `draft_previews = false`"
    } else {
        "The pull request is closed"
    }
}

/// The values that the sentences about a deploy's progress share.
struct ProgressText<'a> {
    site: &'a Site,
    rollout: &'a Rollout,
    status: SiteStatus,
    now: Timestamp,
    /// The desired commit, abbreviated.
    commit: &'a str,
    /// The arguments that select the rollout in a `headsync` command.
    cli_arguments: String,
}

impl<'a> ProgressText<'a> {
    fn new(site: &'a Site, rollout: &'a Rollout, now: Timestamp) -> Self {
        Self {
            site,
            rollout,
            status: SiteStatus::for_rollout(site, rollout),
            now,
            commit: rollout.get_desired_commit().map_or("(unknown)", Sha::as_short_str),
            cli_arguments: rollout.format_cli_arguments(site),
        }
    }

    fn explain_progress(&self) -> Explanation {
        // Unlike `status.state`, this ignores a hold.
        let state = SiteState::from(self.rollout.get_phase());
        if self.rollout.is_torn_down() {
            let next_step = if self.rollout.is_draft_preview() {
                "Mark the pull request as ready for review to build the preview."
            } else {
                "Reopen the pull request to build the preview again."
            };
            let sentence = format!("{}, and the preview is torn down.", describe_closure(self.rollout));
            return Explanation::new(sentence, next_step);
        }
        if state == SiteState::Dead {
            return self.explain_dead_letter();
        }
        if state == SiteState::Unreachable {
            return Explanation::new(
                format!("Site `{}` cannot be deployed: {}.", self.site.name, self.get_detail()),
                "Restore the repo, the branch or the access to them, and the site is deployed automatically. \
                 `headsync doctor` checks the access.",
            );
        }
        if state == SiteState::Blocked {
            return self.explain_drift().unwrap_or_else(|| self.explain_blocked_site());
        }
        if let Some(error) = self.rollout.get_verification_error() {
            return Explanation::new(
                format!("Commit {} is not deployed until the policy is verified: {error}.", self.commit),
                "headsync retries automatically. `headsync doctor` checks the access to the source.",
            );
        }
        if let Some(since) = self.status.queued_since {
            return self.explain_queueing(since);
        }
        if state == SiteState::Retrying {
            return self.explain_retry();
        }
        if self.rollout.requires_teardown() {
            return Explanation::new(
                format!("{}, and the preview's teardown is pending.", describe_closure(self.rollout)),
                NO_ACTION_NEEDED,
            );
        }
        if let Some(since) = self.status.building_since {
            return self.explain_build(since);
        }
        match state {
            SiteState::Deploying => Explanation::new(
                format!("Commit {} is being synced: {}.", self.get_sent_commit(), self.get_detail()),
                NO_ACTION_NEEDED,
            ),
            SiteState::Waiting => self.explain_wait(),
            SiteState::Triggered => self.explain_drift().unwrap_or_else(|| self.explain_missing_confirmation()),
            _ => self.explain_drift().unwrap_or_else(|| self.explain_convergence(state)),
        }
    }

    /// What the site shows meanwhile. `policy_text` describes the block.
    fn explain_blocked_site(&self) -> Explanation {
        let mut sentences = Vec::new();
        if let Some(sha) = self.rollout.get_live_commit() {
            sentences.push(format!("Commit {} is live.", sha.as_short_str()));
        } else if let Some(sha) = self.rollout.get_triggered_commit() {
            sentences.push(format!("The last commit that the target accepted is {}.", sha.as_short_str()));
        }
        if self.rollout.is_suspended_by_policy() {
            sentences.push(format!("The deploy of commit {} waits for the policy.", self.commit));
        }
        Explanation::from_sentences(sentences, NO_ACTION_NEEDED)
    }

    fn explain_dead_letter(&self) -> Explanation {
        let attempt_count = self.status.attempts;
        let times = if attempt_count == 1 { "once".into() } else { format!("{attempt_count} times") };
        let failure = self.describe_failure();
        let error = self.get_last_error();
        let retry_command =
            format!("headsync dead retry {}", self.rollout.get_last_dead_letter_id().unwrap_or_default());
        if let Some(next_at) = self.status.next_at {
            return Explanation::new(
                format!(
                    "{failure} {times}: {error}. That error counts as an outage, so the dead letter is retried {}.",
                    self.format_time(next_at)
                ),
                format!("Fix the cause. `{retry_command}` retries immediately."),
            );
        }
        let is_replaced_by_push = self.rollout.get_hold().is_none() && !self.rollout.requires_teardown();
        Explanation::new(
            format!("{failure} {times}, and is now a dead letter: {error}."),
            format!(
                "Fix the cause, then {}run `{retry_command}`.",
                if is_replaced_by_push { "push a commit or " } else { "" }
            ),
        )
    }

    fn explain_queueing(&self, since: Timestamp) -> Explanation {
        let work = if self.rollout.requires_teardown() {
            "The preview's teardown".into()
        } else {
            format!("The deploy of commit {}", self.commit)
        };
        Explanation::new(
            format!("{work} was queued {}, because its builder's `limit` is reached.", self.format_time(since)),
            NO_ACTION_NEEDED,
        )
    }

    fn explain_retry(&self) -> Explanation {
        let next_step = if self.site.entities.is_empty() {
            format!("Fix the cause. `headsync redeploy {}` retries immediately.", self.cli_arguments)
        } else {
            "Fix the cause. The next attempt sends only the entities that are not synced yet.".into()
        };
        let sentence = format!(
            "{}: {}. The next attempt is {}.",
            self.describe_failure(),
            self.get_last_error(),
            self.format_next_attempt_time()
        );
        Explanation::new(sentence, next_step)
    }

    fn explain_build(&self, since: Timestamp) -> Explanation {
        let mut sentence = format!(
            "Commit {} began building {}, and the build is not confirmed yet.",
            self.get_sent_commit(),
            self.format_time(since)
        );
        if self.rollout.has_pending_deploy() && !self.rollout.is_paused() {
            sentence += &format!(
                " Commit {} follows when that build has ended, or after `headsync cancel {}`.",
                self.commit, self.cli_arguments
            );
        }
        match &self.status.url {
            Some(url) => Explanation::new(sentence, format!("Follow the build at {url}")),
            None => Explanation::new(sentence, NO_ACTION_NEEDED),
        }
    }

    fn explain_wait(&self) -> Explanation {
        let Self { rollout, commit, cli_arguments, now, .. } = self;
        let start_time = self.format_next_attempt_time();
        if let Some(error) = rollout.get_planning_error() {
            Explanation::new(
                format!("The changes in commit {commit} cannot be computed yet: {error}."),
                "headsync retries automatically. If the change is too large, narrow the site's paths or entities.",
            )
        } else if rollout.is_throttled(*now) {
            Explanation::new(
                format!(
                    "The target answered with `Retry-After`, so the deploy of commit {commit} starts {start_time}."
                ),
                format!("Wait, or run `headsync redeploy {cli_arguments}`."),
            )
        } else if rollout.is_awaiting_predecessor() {
            Explanation::new(
                format!("Commit {commit} is waiting for a deploy under the site's former name or repo to end."),
                format!("Wait, or run `headsync cancel {cli_arguments}`."),
            )
        } else if rollout.is_settling(*now) {
            Explanation::new(
                format!(
                    "An earlier request to the target got no response and may still take effect, \
                     so the deploy of commit {commit} starts {start_time}."
                ),
                format!("Wait, or run `headsync cancel {cli_arguments}`."),
            )
        } else if rollout.get_desired_commit().is_none() {
            Explanation::new(
                format!("No deploy starts until a commit has been read from {}.", self.site.get_source_label()),
                NO_ACTION_NEEDED,
            )
        } else {
            Explanation::new(
                format!(
                    "Commit {commit} is in the debounce window, which further pushes and triggers extend. \
                     Its deploy starts {start_time}."
                ),
                NO_ACTION_NEEDED,
            )
        }
    }

    /// `None` unless the site may be showing something other than the deployed commit.
    fn explain_drift(&self) -> Option<Explanation> {
        let Self { site, rollout, commit, cli_arguments, .. } = self;
        let drift_time = self.status.drifted_since.map(|since| self.format_time(since));
        if let Some(drift_time) = &drift_time
            && let Some(error) = rollout.get_probe_error()
        {
            return Some(Explanation::new(
                format!("The probe of site `{}` started failing {drift_time}: {error}.", site.name),
                format!(
                    "Check the site and the probe's URL. `headsync redeploy {cli_arguments}` builds the site again."
                ),
            ));
        }
        if rollout.is_unverified() {
            return Some(Explanation::new(
                format!(
                    "The store was restored from a backup, so it is unknown whether site `{}` still shows commit {commit}.",
                    site.name
                ),
                format!("If the site was not rolled back since the backup, run `headsync redeploy {cli_arguments}`."),
            ));
        }
        let drift_time = drift_time?;
        Some(Explanation::new(
            format!(
                "Site `{}` drifted {}: it no longer shows commit {commit}, although headsync deployed nothing else.",
                site.name, drift_time
            ),
            format!("Run `headsync redeploy {cli_arguments}`."),
        ))
    }

    fn explain_missing_confirmation(&self) -> Explanation {
        let Self { site, commit, .. } = self;
        if site.get_confirmation().get_probe_url().is_some() {
            return Explanation::new(
                format!(
                    "The target accepted commit {commit}, but the probe's page does not show that this build is live."
                ),
                "Make each build write its own id or time to the probe's page, and exclude that page from caches.",
            );
        }
        Explanation::new(
            format!(
                "The `{}` target accepted commit {commit}, but site `{}` has no way to confirm a deploy.",
                site.target.get_kind_name(),
                site.name
            ),
            "Check the result at the builder, and set `confirm` for the site.",
        )
    }

    fn explain_convergence(&self, state: SiteState) -> Explanation {
        let commit = self.commit;
        let sentence = if let Some(deployed) = self.rollout.get_last_good_commit()
            && Some(deployed) != self.rollout.get_desired_commit()
        {
            format!("Commit {commit} needed no deploy. The last deployed commit is {}.", deployed.as_short_str())
        } else if state == SiteState::Adopted {
            format!("Commit {commit} is adopted: headsync assumes that it is live, and has not deployed it.")
        } else {
            format!("Commit {commit} is live.")
        };
        let next_step = if self.site.get_tag_selector().is_some() {
            "If you expected a newer release, check that its tag matches the site's `tag` and `version`. \
             `headsync sweep` reads the tags now."
                .into()
        } else {
            format!(
                "If you expected a newer commit, check that it is on {}. `headsync sweep` reads that ref now.",
                self.rollout.get_git_ref()
            )
        };
        Explanation::new(sentence, next_step)
    }

    fn describe_failure(&self) -> String {
        if self.rollout.requires_teardown() {
            format!("{}, but the teardown failed", describe_closure(self.rollout))
        } else {
            format!("The deploy of commit {} failed", self.commit)
        }
    }

    /// The commit of the open deploy, which may be older than the desired commit.
    fn get_sent_commit(&self) -> &str {
        self.rollout.get_deploy().map_or(self.commit, |deploy| deploy.get_payload().sha.as_short_str())
    }

    fn get_detail(&self) -> &str {
        self.status.detail.as_deref().unwrap_or_default()
    }

    fn get_last_error(&self) -> &str {
        self.rollout.get_attempts().and_then(|attempts| attempts.last_error.as_deref()).unwrap_or(self.get_detail())
    }

    fn format_time(&self, time: Timestamp) -> String {
        format_relative_time(time, self.now)
    }

    fn format_next_attempt_time(&self) -> String {
        self.format_time(self.status.next_at.unwrap_or(self.now))
    }
}
