//! After convergence, a target's content equals the tree at HEAD.

use std::collections::BTreeMap;

use headsync_app::{SiteState, SiteStatus};
use headsync_model::{EntityAction, RepoId};

use crate::checker::violation::{Invariant, Violation};
use crate::simulation::{DeployCall, EnvironmentState, Files, Simulation, group_calls_by_rollout};

/// The files of each of [`ENTITIES`](crate::simulation::ENTITIES), computed independently of the application's
/// patterns.
pub(super) fn list_entities(files: &Files) -> BTreeMap<String, Files> {
    let mut entities = BTreeMap::<_, Files>::new();
    for (path, content) in files {
        let name = match path.split('/').collect::<Vec<_>>()[..] {
            ["c", user, _] => format!("author user={user}"),
            ["c", user, "posts", post, _, ..] => format!("post post={post} user={user}"),
            _ => continue,
        };
        entities.entry(name).or_default().insert(path.clone(), *content);
    }
    entities
}

/// The entities that a target holds after these calls, with the files that it imported for each.
pub(super) fn get_held_entities(state: &EnvironmentState, mut calls: Vec<&DeployCall>) -> BTreeMap<String, Files> {
    calls.sort_by_key(|call| call.ended_at);
    let last_actions: BTreeMap<_, _> = calls
        .iter()
        .filter_map(|call| {
            let entity = call.payload.entity.as_ref()?;
            Some((entity.to_string(), (entity.action, call.built_commit.as_ref()?)))
        })
        .collect();
    let imported = last_actions.into_iter().filter(|(_, (action, _))| *action == EntityAction::Upsert);
    let mut by_commit = BTreeMap::new();
    imported
        .map(|(name, (_, sha))| {
            let files =
                by_commit.entry(sha).or_insert_with(|| list_entities(&state.get_commit_files(sha))).remove(&name);
            (name, files.unwrap_or_default())
        })
        .collect()
}

pub fn check_entities_match(sim: &Simulation, site: &str, source: &str, repo: RepoId) -> Option<Violation> {
    let state = sim.lock_state();
    let expected = list_entities(&state.get_commit_files(state.get_host(source).repos[&repo].get_head("main")?));
    let calls = group_calls_by_rollout(&state.targets.calls).remove(&(site, source, repo, None)).unwrap_or_default();
    let held = get_held_entities(&state, calls);
    if held == expected {
        None
    } else {
        Some(Violation::new(Invariant::ContentMatches, format!("{site} holds {held:?}, expected {expected:?}")))
    }
}

/// For a site whose `paths` are everything that starts with `prefix`.
pub fn check_paths_match(sim: &Simulation, site: &str, source: &str, repo: RepoId, prefix: &str) -> Option<Violation> {
    let state = sim.lock_state();
    let select_files = |sha| {
        state
            .get_commit_files(sha)
            .iter()
            .filter(|(path, _)| path.starts_with(prefix))
            .map(|(path, content)| (path.clone(), *content))
            .collect::<Files>()
    };
    let calls = group_calls_by_rollout(&state.targets.calls).remove(&(site, source, repo, None)).unwrap_or_default();
    let served = state.targets.get_served_commit(calls, sim.now()).map(select_files);
    let expected = select_files(state.get_host(source).repos[&repo].get_head("main")?);
    if served.as_ref() == Some(&expected) {
        None
    } else {
        Some(Violation::new(Invariant::ContentMatches, format!("{site} serves {served:?}, expected {expected:?}")))
    }
}

/// Exactly the open pull requests against `main` that are not from a fork have a preview, and drafts only with
/// `has_draft_previews`.
pub fn check_previews_match(
    sim: &Simulation,
    status: &[SiteStatus],
    site: &str,
    source: &str,
    repo: RepoId,
    has_draft_previews: bool,
) -> Option<Violation> {
    let state = sim.lock_state();
    let model = &state.get_host(source).repos[&repo];
    let mut calls = group_calls_by_rollout(&state.targets.calls);
    model.pulls.keys().find_map(|number| {
        let pull = model.get_pull_at(*number, sim.now())?;
        let is_included = !pull.is_fork && (has_draft_previews || !pull.is_draft);
        let expected = (pull.is_open && pull.base_branch == "main" && is_included).then_some(&pull.head);
        let served = state
            .targets
            .get_served_commit(calls.remove(&(site, source, repo, Some(*number))).unwrap_or_default(), sim.now());
        let row = status.iter().find(|row| row.site == site && row.pull_request == Some(*number));
        let is_correct = served == expected && row.map(|row| row.state) == expected.map(|_| SiteState::Live);
        if is_correct {
            None
        } else {
            Some(Violation::new(
                Invariant::Converges,
                format!("#{number} serves {served:?}, expected {expected:?}: {row:?}"),
            ))
        }
    })
}

/// Each pull request has at most one comment of `site`, which says what its preview serves.
pub fn check_preview_comments(sim: &Simulation, site: &str, source: &str) -> Option<Violation> {
    let state = sim.lock_state();
    let marker = format!("<!-- headsync preview {site} -->");
    let calls_by_rollout = group_calls_by_rollout(&state.targets.calls);
    calls_by_rollout.into_iter().find_map(|((call_site, call_source, repo, pull_request), calls)| {
        let number = pull_request.filter(|_| (call_site, call_source) == (site, source))?;
        let comments = state.get_host(source).comments.iter();
        let bodies: Vec<_> = comments
            .filter(|comment| (comment.repo, comment.pull_request) == (repo, number) && comment.body.contains(&marker))
            .map(|comment| &comment.body)
            .collect();
        let served = state.targets.get_served_commit(calls, sim.now());
        let is_correct = match (&bodies[..], served) {
            ([body], Some(commit)) => body.contains("Live") && body.contains(commit.as_short_str()),
            ([body], None) => body.contains("Removed"),
            ([], None) => true,
            _ => false,
        };
        let detail = || format!("{site} serves {served:?} for #{number}, whose comments are {bodies:?}");
        (!is_correct).then(|| Violation::new(Invariant::NothingLeftPending, detail()))
    })
}
