//! Describes the events that led to a violation.

use headsync_model::Sha;
use jiff::Timestamp;

use crate::checker::policy::facts::{RolloutFacts, get_release};

const MAX_LINE_COUNT: usize = 60;

impl RolloutFacts<'_> {
    /// The last events up to `until`, one on each line.
    pub fn format_timeline(&self, until: Timestamp) -> String {
        let mut events = self.list_repo_events();
        events.extend(self.list_site_events());
        if self.policies.iter().any(|(_, policy)| policy.has_promotion) {
            events.extend(self.upstream.iter().flat_map(|upstream| upstream.list_site_events()));
        }
        events.retain(|(at, _)| *at <= until);
        events.sort_by_key(|(at, _)| *at);
        let recent_events = &events[events.len().saturating_sub(MAX_LINE_COUNT)..];
        recent_events.iter().map(|(at, text)| format!("\n  {} {text}", at.strftime("%T%.3f"))).collect()
    }

    fn list_repo_events(&self) -> Vec<(Timestamp, String)> {
        if self.policies[0].1.follows_tags {
            let updates =
                self.repo.tags.iter().flat_map(|(tag, history)| history.iter().map(move |entry| (tag, entry)));
            return updates
                .map(|(tag, (at, sha))| (*at, format!("tag {tag}: {}", format_commit(sha.as_ref()))))
                .collect();
        }
        let format_chain = |head| {
            self.host.commits.iter_first_parents(head).take(4).map(Sha::as_short_str).collect::<Vec<_>>().join(" ")
        };
        self.iter_heads(Timestamp::MAX).map(|(at, head)| (at, format!("branch: {}", format_chain(head)))).collect()
    }

    fn list_site_events(&self) -> Vec<(Timestamp, String)> {
        let policies = self.policies.iter().map(|(at, policy)| (*at, policy.format_keys().replace('\n', ", ")));
        let commands = self.commands.iter().map(|accepted| (accepted.sent_at, format!("{:?}", accepted.command)));
        let calls = self.calls.iter().map(|call| {
            let result = if call.built_commit.is_some() { "built" } else { "failed" };
            let (release, ended_at) = (get_release(call), call.ended_at.strftime("%T%.3f"));
            (call.started_at, format!("CALL {release} for {}, {result} at {ended_at}", call.payload.reason))
        });
        let history = self.history.iter().map(|entry| {
            let detail = entry.detail.as_deref().unwrap_or_default();
            (entry.at, format!("history: {} {} {detail}", entry.event, format_commit(entry.sha.as_ref())))
        });
        let events = policies.chain(commands).chain(calls).chain(history);
        events.map(|(at, text)| (at, format!("{}: {text}", self.label))).collect()
    }
}

fn format_commit(sha: Option<&Sha>) -> &str {
    sha.map_or("none", Sha::as_short_str)
}
