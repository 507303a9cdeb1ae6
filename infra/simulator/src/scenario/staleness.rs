//! Measures how long sites served something other than their latest push.

use std::time::Duration;

use headsync_model::get_duration_between;
use jiff::Timestamp;

use crate::simulation::{EnvironmentState, group_calls_by_rollout};

/// The width of one point in [`Staleness::stale_repos_by_minute`].
pub const STEP: Duration = Duration::from_mins(1);

pub struct Staleness {
    pub total: Duration,
    /// The longest time from a push until its site served that commit or a later one.
    pub worst: Duration,
    /// The mean number of stale repos during each step.
    pub stale_repos_by_minute: Vec<f64>,
}

/// A site that is still stale at `end` counts as stale until `end`.
pub fn measure_staleness(state: &EnvironmentState, site: &str, start: Timestamp, end: Timestamp) -> Staleness {
    let step_count = get_duration_between(start, end).div_duration_f64(STEP).ceil() as usize;
    let mut staleness =
        Staleness { total: Duration::ZERO, worst: Duration::ZERO, stale_repos_by_minute: vec![0.0; step_count] };
    let calls = group_calls_by_rollout(&state.targets.calls);
    for (id, repo) in &state.github.repos {
        let history = &repo.branches["main"][1..];
        let calls = calls.get(&(site, state.github.source.as_str(), *id, None)).map_or(&[][..], Vec::as_slice);
        let mut counted_until = start;
        for (index, (pushed_at, _)) in history.iter().enumerate() {
            let includes_push = |sha| history[index..].iter().any(|(_, later)| later.as_ref() == Some(sha));
            let served_at = calls
                .iter()
                .filter(|call| call.built_commit.as_ref().is_some_and(includes_push))
                .map(|call| call.ended_at)
                .fold(end, Timestamp::min);
            staleness.worst = staleness.worst.max(get_duration_between(*pushed_at, served_at));
            staleness.add_interval(
                get_duration_between(start, counted_until.max(*pushed_at)),
                get_duration_between(start, served_at),
            );
            counted_until = counted_until.max(served_at);
        }
    }
    staleness
}

impl Staleness {
    fn add_interval(&mut self, from: Duration, to: Duration) {
        self.total += to.saturating_sub(from);
        for (step, mean) in (0..).zip(&mut self.stale_repos_by_minute) {
            *mean += to.min(STEP * (step + 1)).saturating_sub(from.max(STEP * step)).div_duration_f64(STEP);
        }
    }
}
