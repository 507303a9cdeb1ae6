//! The repos that wait for a poll. A sweep can enqueue 100,000 at once, and a spawned task takes over a kilobyte.

use std::collections::{HashMap, VecDeque};

use headsync_model::{RepoId, SourceId, Task};

/// For each source. It exceeds the size of the source's pool, so a free permit never waits for a task.
const MAX_STARTED_POLLS: usize = 128;

#[derive(Default)]
pub(super) struct PollBacklog(HashMap<SourceId, SourceBacklog>);

#[derive(Default)]
struct SourceBacklog {
    started_count: usize,
    /// Oldest first.
    waiting_repos: VecDeque<RepoId>,
}

impl PollBacklog {
    /// Returns false if `task` has to wait until [`Self::finish_task`] returns it.
    pub fn try_start_task(&mut self, task: &Task) -> bool {
        let Task::PollRepo { repo } = *task else { return true };
        let backlog = self.0.entry(SourceId::from_scoped_id(repo)).or_default();
        if backlog.started_count == MAX_STARTED_POLLS {
            backlog.waiting_repos.push_back(repo);
            return false;
        }
        backlog.started_count += 1;
        true
    }

    /// Returns the task that can now be started instead of `task`, if one waits.
    pub fn finish_task(&mut self, task: &Task) -> Option<Task> {
        let Task::PollRepo { repo } = *task else { return None };
        let backlog = self.0.get_mut(&SourceId::from_scoped_id(repo))?;
        backlog.started_count -= 1;
        backlog.waiting_repos.pop_front().map(|repo| Task::PollRepo { repo })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polls_above_the_limit_start_in_order_and_delay_no_other_source() {
        let mut backlog = PollBacklog::default();
        let tasks = Vec::from_iter((0..MAX_STARTED_POLLS as u64 + 2).map(|repo| Task::PollRepo { repo }));
        assert_eq!(tasks.iter().filter(|task| backlog.try_start_task(task)).count(), MAX_STARTED_POLLS);
        let other_repo = SourceId::from_identity("forge").scope_id(1).unwrap();
        assert!(backlog.try_start_task(&Task::PollRepo { repo: other_repo }));

        for expected in &tasks[MAX_STARTED_POLLS..] {
            assert_eq!(backlog.finish_task(&tasks[0]).as_ref(), Some(expected));
            assert!(backlog.try_start_task(expected));
        }
        assert_eq!(backlog.finish_task(&tasks[0]), None);
    }
}
