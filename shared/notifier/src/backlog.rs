//! Keeps a subscriber's backlog from displacing other overdue work.

use std::collections::HashMap;

use headsync_model::Task;

const MAX_OVERDUE_DELIVERIES: usize = 1000;

/// Removes from `tasks` the deliveries that exceed their subscription's share of one tick. They stay in the due index.
pub fn limit_overdue_deliveries(tasks: impl Iterator<Item = Task>) -> impl Iterator<Item = Task> {
    let mut counts = HashMap::<String, usize>::new();
    tasks.filter(move |task| {
        let Task::SendNotification(id) = task else { return true };
        let count = counts.entry(id.subscription.clone()).or_default();
        *count += 1;
        *count <= MAX_OVERDUE_DELIVERIES
    })
}

#[cfg(test)]
mod tests {
    use headsync_model::NotificationId;

    use super::*;

    #[test]
    fn backlog_of_one_subscription_does_not_displace_other_tasks() {
        let create_task =
            |name: &str| Task::SendNotification(NotificationId { subscription: name.into(), event: "1".into() });
        let other_tasks = [create_task("healthy"), Task::Reconcile];
        let tasks = std::iter::repeat_n(create_task("hanging"), 5000).chain(other_tasks.clone());
        let limited: Vec<_> = limit_overdue_deliveries(tasks).collect();
        assert_eq!(limited[MAX_OVERDUE_DELIVERIES..], other_tasks);
    }
}
