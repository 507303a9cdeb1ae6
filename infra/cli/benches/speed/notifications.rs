//! The delivery of notifications, at a typical size and at ten times that size.

use std::time::{Duration, Instant};

use headsync_fakes::{Builder, wait_until};

use crate::harness::{Project, TIMEOUT};
use crate::operations::{FAST_SWEEPS, print_median};

const PUSH_COUNT: usize = 50;

fn format_subscriptions(subscriber: &Builder, count: usize) -> String {
    let format_table = |number| {
        format!(
            "[[notification]]\nname = 'n{number}'\nurl = '{}/{number}'\nsecret.env = 'DEPLOY_SECRET'\n\
             events = ['deploy.succeeded']\n",
            subscriber.url
        )
    };
    (0..count).map(format_table).collect()
}

/// Waits for `count` requests, and returns the arrival time of the last.
async fn wait_for_last_arrival(server: &Builder, count: usize) -> Instant {
    let has_all = async || (server.request_count() >= count).then_some(());
    wait_until(&format!("{count} requests"), 3 * TIMEOUT, has_all).await.unwrap();
    server.requests()[count - 1].arrived_at
}

pub async fn measure_notifications() {
    for subscription_count in [1, 10] {
        time_single_deploys(subscription_count).await;
    }
    for repo_count in [1000, 10_000] {
        time_burst(repo_count).await;
    }
}

async fn time_single_deploys(subscription_count: usize) {
    let subscriber = Builder::start().await.unwrap();
    let project = Project::start_with_docs_site(&format_subscriptions(&subscriber, subscription_count)).await;
    wait_for_last_arrival(&subscriber, subscription_count).await;
    let time_push = async || {
        let push = project.github.push(1, "main", "Edit").unwrap();
        let sent_at = Instant::now();
        project.github.deliver(&push).await;
        (sent_at, project.wait_for_deploy(push.sha()).await.arrived_at)
    };

    let (mut deploy_times, mut delivery_times, mut hanging_times) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..PUSH_COUNT {
        let expected_count = subscriber.request_count() + subscription_count;
        let (sent_at, deployed_at) = time_push().await;
        deploy_times.push(deployed_at - sent_at);
        delivery_times.push(wait_for_last_arrival(&subscriber, expected_count).await - deployed_at);
    }
    subscriber.set_response_delay(Duration::from_hours(1));
    for _ in 0..PUSH_COUNT {
        let (sent_at, deployed_at) = time_push().await;
        hanging_times.push(deployed_at - sent_at);
    }
    println!("  subscriptions: {subscription_count}");
    print_median("a push until the target's request", deploy_times);
    print_median("the same while every subscriber hangs", hanging_times);
    print_median("the target's request until the last notification", delivery_times);
}

/// Every repo deploys at once, and one subscription receives each success.
async fn time_burst(repo_count: usize) {
    let subscriber = Builder::start().await.unwrap();
    let mut project = Project::new().await;
    for number in 0..repo_count {
        project.github.create_repo(&format!("acme/r{number}"));
    }
    let site = project.format_site("all", "acme/*", "first_sight = 'deploy'");
    project.write_config(&format!("{FAST_SWEEPS}{site}{}", format_subscriptions(&subscriber, 1)));
    project.start_server().await;
    let notified_at = wait_for_last_arrival(&subscriber, repo_count).await;
    let deployed_at = wait_for_last_arrival(&project.builder, repo_count).await;
    println!(
        "  {repo_count} deploys in {:.1?}, and the last notification {:.1?} later, at a peak of {:.0} MB",
        deployed_at - project.builder.requests()[0].arrived_at,
        notified_at - deployed_at,
        project.get_peak_megabytes()
    );
}
