//! The form of each site command, and the states in which it is offered.

use headsync_app::{DeployDetails, DeployOutcome, HistoryEntry, HistoryEvent, SiteState, SiteStatus, SuggestedAction};
use headsync_config::Site;
use headsync_model::{Block, Gate, Sha};
use maud::{Markup, html};

use super::commands::CommandKind;
use super::subject::Subject;
use crate::page::action_form::ActionForm;
use crate::page::context::PageContext;

const PAUSE_DURATIONS: [(&str, &str); 7] = [
    ("", "Until it is resumed"),
    ("15m", "15 minutes"),
    ("1h", "1 hour"),
    ("4h", "4 hours"),
    ("1d", "1 day"),
    ("3d", "3 days"),
    ("7d", "1 week"),
];

/// What decides which commands fit a rollout.
pub(super) struct RolloutFacts<'a> {
    pub site: &'a Site,
    pub status: &'a SiteStatus,
    /// The latest deploys, newest first.
    pub deploys: &'a [DeployDetails],
    /// The latest history entries.
    pub timeline: &'a [HistoryEntry],
    pub suggested_actions: &'a [&'a SuggestedAction],
}

pub(super) fn render_commands(page: &PageContext, subject: &Subject, facts: &RolloutFacts) -> Markup {
    let RolloutFacts { site, status, deploys, suggested_actions, .. } = *facts;
    if !page.is_permitted("execute_command") || status.repo_id.is_none() || status.state == SiteState::Corrupt {
        return html! {};
    }
    let title = subject.format_title();
    let is_paused = status.state == SiteState::Paused;
    let can_pin = site.for_pull_request(subject.selector.pr).target.builds_exact_commit();
    let has_open_deploy = matches!(status.state, SiteState::Deploying | SiteState::Retrying)
        || deploys.first().is_some_and(|deploy| deploy.outcome == DeployOutcome::InProgress)
        || suggested_actions.contains(&&SuggestedAction::Cancel);

    let mut forms = Vec::new();
    if let Some(hold) = &status.hold {
        let consequence = match &hold.pin {
            Some(pin) => format!("Removes the pin on {}, and deploys the newest admitted commit.", pin.as_short_str()),
            None => "Deploys the newest admitted commit, and each later push.".into(),
        };
        let form = create_form(subject, CommandKind::Resume, "Resume");
        forms.push(form.with_confirmation(format!("Resume {title}?"), consequence).mark_primary());
    }
    if has_open_deploy {
        forms.push(create_cancel_form(subject));
    }
    if let Some(desired) = &status.desired {
        if !is_paused && status.state != SiteState::Unreachable {
            let form = create_form(subject, CommandKind::Redeploy, "Redeploy");
            forms.push(form.with_confirmation(format!("Redeploy {title}?"), "Builds the site again, without delay."));
        }
        if can_pin && has_rollback_target(facts, desired) {
            forms.push(create_rollback_form(subject, desired));
        }
    }
    if can_pin {
        forms.push(create_pin_form(subject));
    }
    if !is_paused {
        forms.push(create_pause_form(subject, "Pause", "No push is deployed during the pause."));
    }
    html! { @for form in forms { (form.render(page)) } }
}

/// An adopted commit has no deploy, so only the timeline names it.
fn has_rollback_target(facts: &RolloutFacts, desired: &Sha) -> bool {
    let deployed_commits = facts.deploys.iter().filter(|deploy| deploy.can_restore).map(|deploy| &deploy.sha);
    let adoptions = facts.timeline.iter().filter(|entry| entry.event == HistoryEvent::Adopted);
    let adopted_commits = adoptions.filter_map(|entry| entry.sha.as_ref());
    deployed_commits.chain(adopted_commits).chain(&facts.status.live).any(|sha| sha != desired)
}

pub(super) fn create_form(subject: &Subject, kind: CommandKind, label: &str) -> ActionForm {
    ActionForm::new(kind.into(), label)
        .with_field("name", &subject.name)
        .with_field("repo", subject.selector.repo.as_deref().unwrap_or_default())
        .with_field("pr", subject.selector.pr.map(|number| number.to_string()).unwrap_or_default())
        .with_reason()
}

pub(super) fn create_pause_form(subject: &Subject, label: &str, consequence: &str) -> ActionForm {
    let inputs = html! {
        label {
            "Duration"
            select name="for" { @for (value, text) in PAUSE_DURATIONS { option value=(value) { (text) } } }
        }
    };
    create_form(subject, CommandKind::Pause, label)
        .with_confirmation(format!("Pause {}?", subject.format_title()), consequence)
        .with_inputs(inputs)
}

pub(super) fn create_cancel_form(subject: &Subject) -> ActionForm {
    let consequence = "Stops waiting for the deploy, and makes it a dead letter. A remote build may still finish.";
    create_form(subject, CommandKind::Cancel, "Cancel deploy")
        .with_confirmation(format!("Cancel the deploy of {}?", subject.format_title()), consequence)
        .mark_destructive()
}

/// The form names the commit that the screen showed, so a later push or a resubmission cannot change its effect.
fn create_rollback_form(subject: &Subject, desired: &Sha) -> ActionForm {
    let consequence = format!(
        "Deploys the last good commit before {}, and pins it. No push is deployed until the site is resumed.",
        desired.as_short_str()
    );
    create_form(subject, CommandKind::Rollback, "Roll back")
        .with_field("sha", desired)
        .with_confirmation(format!("Roll back {}?", subject.format_title()), consequence)
        .mark_destructive()
}

fn create_pin_form(subject: &Subject) -> ActionForm {
    let consequence = "Deploys this commit, whatever the site's policy. No push is deployed until the site is resumed.";
    create_form(subject, CommandKind::Pin, "Pin")
        .with_confirmation(format!("Pin {}?", subject.format_title()), consequence)
        .with_inputs(html! { label { "Commit or tag" input name="sha" autocomplete="off" required autofocus; } })
        .mark_destructive()
}

pub(super) fn render_approve_button(page: &PageContext, subject: &Subject, block: &Block) -> Markup {
    if block.gate != Gate::Approval || !page.is_permitted("execute_command") {
        return html! {};
    }
    let title = format!("Approve {} for {}?", block.sha.as_short_str(), subject.format_title());
    create_form(subject, CommandKind::Approve, &format!("Approve {}", block.sha.as_short_str()))
        .with_field("sha", &block.sha)
        .with_confirmation(title, "The commit is deployed as soon as its other gates are open.")
        .mark_primary()
        .render(page)
}

pub(super) fn render_restore_button(page: &PageContext, subject: &Subject, deploy: &DeployDetails) -> Markup {
    if !deploy.can_restore || deploy.is_current || !page.is_permitted("execute_command") {
        return html! {};
    }
    let title = format!("Restore {} to {}?", subject.format_title(), deploy.sha.as_short_str());
    create_form(subject, CommandKind::Pin, "Restore")
        .with_field("sha", &deploy.sha)
        .with_field("id", &deploy.id)
        .with_confirmation(
            title,
            "Deploys this commit again, and pins it. No push is deployed until the site is resumed.",
        )
        .mark_destructive()
        .render(page)
}
