//! Describes what a change of configuration does.

use headsync_app::ConfigChanges;

use super::cells::format_count;

const MAX_NAMES_SHOWN: usize = 20;

/// One sentence for each effect.
pub(super) fn describe_changes(changes: &ConfigChanges) -> Vec<String> {
    let changed = [&changes.settings[..], &changes.changed].concat();
    let released_holds: Vec<_> = changes.released_holds.iter().map(|hold| format!("`{hold}`")).collect();
    let name_lists = [
        ("Added", &changes.added),
        ("Changed", &changed),
        ("Removed", &changes.removed),
        ("Policy changes", &changes.policies),
        ("Holds released", &released_holds),
        ("Holds carried over", &changes.carried_holds),
        ("Sites that build each repo or open pull request", &changes.builds_more),
    ];
    let counts = [
        ("Started, at most", changes.builds, "build"),
        ("Adopted at a new target without a build", changes.adoptions, "repo"),
        ("Torn down", changes.teardowns, "preview"),
    ];
    let name_lists = name_lists.into_iter().filter(|(_, names)| !names.is_empty());
    let counts = counts.into_iter().filter(|(_, count, _)| *count > 0);
    name_lists
        .map(|(label, names)| format!("{label}: {}.", join_names(names)))
        .chain(counts.map(|(label, count, noun)| format!("{label}: {}.", format_count(count, noun))))
        .collect()
}

/// `outcome`, followed by the effects.
pub(super) fn summarize_changes(outcome: String, changes: Option<&ConfigChanges>) -> String {
    [vec![outcome], changes.map(describe_changes).unwrap_or_default()].concat().join(" ")
}

fn join_names(names: &[String]) -> String {
    let (shown, omitted) = names.split_at(names.len().min(MAX_NAMES_SHOWN));
    if omitted.is_empty() { shown.join(", ") } else { format!("{} and {} more", shown.join(", "), omitted.len()) }
}
