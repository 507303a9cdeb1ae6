//! Builds a whole explanation from facts that have already been loaded.

use headsync_config::Site;
use headsync_deployer::deployment::{HistoryEvent, Rollout, RolloutPhase, RolloutSelector};
use headsync_model::{Stall, StallKind, format_relative_time};
use jiff::Timestamp;

use super::policy_text::explain_policy;
use super::rollout_text::explain_rollout;
use super::text::Explanation;

const RECORD_REMEDY: &str = "Reset the record. If the site's state is then `paused`, pin or resume the site.";

/// What is known about a rollout besides its own record.
#[derive(Default)]
pub(super) struct RolloutContext {
    pub last_event: Option<HistoryEvent>,
    pub stall: Option<Stall>,
    pub access_problem: Option<AccessProblem>,
}

/// Why newer pushes to a repo cannot be read.
pub(super) enum AccessProblem {
    Unreadable { cause: String },
    RateLimited { until: Timestamp },
}

pub(super) fn explain_site(site: &Site, rollout: &Rollout, context: &RolloutContext, now: Timestamp) -> Explanation {
    let mut explanation = explain_rollout(site, rollout, now);
    explanation.sentences.insert(0, describe_followed_ref(site, rollout));
    explanation.sentences.extend(context.last_event.and_then(describe_skipped_deploy).map(str::to_owned));
    if let Some(policy) = explain_policy(site, rollout, now) {
        explanation.sentences.extend(policy.sentences);
        explanation.blocks = policy.blocks;
        // A hold, a deploy in progress and a drift each have a more urgent next step.
        if rollout.get_phase() == RolloutPhase::Blocked
            && rollout.get_hold().is_none()
            && rollout.get_drifted_since().is_none()
        {
            explanation.next_step = policy.next_step;
        }
    }
    if let Some(stall) = &context.stall {
        add_stall(&mut explanation, site, stall, now);
    }
    explanation
        .sentences
        .extend(context.access_problem.as_ref().map(|problem| describe_access_problem(site, problem, now)));
    explanation
}

pub(super) fn explain_corrupt_record(site_name: &str, error: &impl std::fmt::Display) -> Explanation {
    Explanation::new(format!("The state of site `{site_name}` is unknown: {error}."), RECORD_REMEDY)
}

/// For a rollout that does not exist because of `stall`. `not_found_message` names the rollout.
pub(super) fn explain_stalled_creation(site: &Site, not_found_message: &str, stall: &Stall) -> Explanation {
    let sentences = vec![format!("{not_found_message}."), format!("Site `{}` is stalled: {}.", site.name, stall.cause)];
    Explanation::from_sentences(sentences, describe_remedy(site, stall.kind))
}

/// For a rollout that does not exist. `lookup_error` is why the site's repo was not found.
pub(super) fn explain_missing_rollout(
    site: &Site,
    selector: &RolloutSelector,
    not_found_message: &str,
    lookup_error: Option<&str>,
) -> Explanation {
    let is_preview = selector.pr.is_some();
    let next_step = if selector.repo.as_deref().is_some_and(|repo| site.is_excluded(repo)) {
        "Remove the repo from the site's `exclude`."
    } else if is_preview && !site.previews {
        "Set `previews = true` for the site."
    } else if is_preview && lookup_error.is_none() && !site.draft_previews {
        "Run `headsync sweep`. A draft has no preview, and a pull request from a fork needs `fork_previews`."
    } else if is_preview && lookup_error.is_none() && !site.fork_previews {
        "Run `headsync sweep`. If the pull request is from a fork, the site also needs `fork_previews`."
    } else {
        "Run `headsync sweep`, and then `headsync doctor`."
    };
    let sentences = [not_found_message].into_iter().chain(lookup_error).map(|sentence| format!("{sentence}."));
    Explanation::from_sentences(sentences.collect(), next_step)
}

fn describe_followed_ref(site: &Site, rollout: &Rollout) -> String {
    if let Some(selector) = site.get_tag_selector() {
        let tag = rollout.get_desired_tag().map(|tag| format!(" The selected tag is {tag}.")).unwrap_or_default();
        return format!(
            "Site `{}` follows the highest version among the tags {} of {}.{tag}",
            site.name,
            selector.get_pattern(),
            rollout.get_repo_name()
        );
    }
    let head = match rollout.get_head() {
        Some(head) => format!("The last commit observed there is {}.", head.as_short_str()),
        None => "No commit is known for that ref.".into(),
    };
    format!(
        "Site `{}` follows {} of {}, and ignores pushes to other branches. {head}",
        site.name,
        rollout.get_git_ref(),
        rollout.get_repo_name()
    )
}

fn describe_skipped_deploy(last_event: HistoryEvent) -> Option<&'static str> {
    match last_event {
        HistoryEvent::Skipped => {
            Some("The last push was skipped, because it changed none of the site's paths or entities.")
        }
        HistoryEvent::Shadowed => Some("The last deploy was only recorded, because shadow mode calls no target."),
        _ => None,
    }
}

fn add_stall(explanation: &mut Explanation, site: &Site, stall: &Stall, now: Timestamp) {
    let Stall { kind, since, cause } = stall;
    let sentences = &mut explanation.sentences;
    match kind {
        // `explain_rollout` has described these.
        StallKind::Drift | StallKind::Rollback => {}
        StallKind::Target => {
            if !sentences.iter().any(|sentence| sentence.contains(cause)) {
                sentences.push(format!("The last attempt failed: {cause}."));
            }
        }
        StallKind::Sweeps => {
            sentences.push(format!("A push whose webhook is lost would not be detected, because {cause}."));
            sentences.push(describe_remedy(site, *kind));
        }
        StallKind::Source | StallKind::Workers | StallKind::Record => {
            sentences.push(format!("Site `{}` stalled {}: {cause}.", site.name, format_relative_time(*since, now)));
            explanation.next_step = describe_remedy(site, *kind);
        }
    }
}

fn describe_access_problem(site: &Site, problem: &AccessProblem, now: Timestamp) -> String {
    match problem {
        AccessProblem::Unreadable { cause } => format!("Newer pushes cannot be read: {cause}."),
        AccessProblem::RateLimited { until } => {
            let mut label = site.get_source_label();
            label[..1].make_ascii_uppercase();
            format!(
                "{label} has rate-limited headsync, so newer pushes are read {}.",
                format_relative_time(*until, now)
            )
        }
    }
}

fn describe_remedy(site: &Site, kind: StallKind) -> String {
    match kind {
        StallKind::Source => {
            format!(
                "Run `headsync doctor`. The site is updated automatically once {} can be read.",
                site.get_source_label()
            )
        }
        StallKind::Sweeps => "Read the reconciler's log. `headsync sweep` starts a sweep now.".into(),
        StallKind::Workers => {
            "Read the workers' log, and check that their queues deliver messages. No stored work is lost.".into()
        }
        StallKind::Record => RECORD_REMEDY.into(),
        StallKind::Target | StallKind::Drift | StallKind::Rollback => "Check the target.".into(),
    }
}
