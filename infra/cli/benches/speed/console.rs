//! The overview, a search and a site's page, at 1,000 and at 100,000 repos.

use std::time::{Duration, Instant};

use headsync_fakes::wait_until;
use serde_json::Value;

use crate::harness::{ADMIN_TOKEN, Project};
use crate::measurement::compute_percentile;
use crate::operations::FAST_SWEEPS;

/// These requests take milliseconds, so a median needs more runs than that of a command.
const REQUEST_COUNT: usize = 41;
const BEHIND_COUNT: u64 = 20;
const SETUP_TIMEOUT: Duration = Duration::from_mins(30);

/// `HEADSYNC_BENCH_REPOS` sets the larger size.
pub async fn measure_console() {
    let large_count = std::env::var("HEADSYNC_BENCH_REPOS").map_or(100_000, |count| count.parse().unwrap());
    for is_pattern in [true, false] {
        println!("  {}: 1000 and {large_count} repos", if is_pattern { "one pattern" } else { "named sites" });
        let small_times = measure_requests(1000, is_pattern).await;
        let large_times = measure_requests(large_count, is_pattern).await;
        for ((path, small), (_, large)) in small_times.into_iter().zip(large_times) {
            println!("    {path}: {small:.1?} and {large:.1?}, a ratio of {:.2}", large.div_duration_f64(small));
        }
    }
}

async fn measure_requests(repo_count: u64, is_pattern: bool) -> Vec<(&'static str, Duration)> {
    let mut project = Project::new().await;
    let keys = "first_sight = 'adopt'\nretry.attempts = 1";
    let mut sites = if is_pattern { project.format_site("s7", "acme/*", keys) } else { String::new() };
    let mut repos = Vec::new();
    for number in 0..repo_count {
        repos.push(project.github.create_repo(&format!("acme/r{number}")));
        if !is_pattern {
            sites += &project.format_site(&format!("s{number}"), &format!("acme/r{number}"), keys);
        }
    }
    project.write_config(&format!("{FAST_SWEEPS}{sites}"));
    project.start_server().await;
    let client = reqwest::Client::new();
    wait_for_count(&client, &project, "adopted", repo_count).await;

    // A sweep that runs during the measurement would compete for the cores.
    project.write_config(&format!("[reconcile]\nbudget = 2000\ninterval = '1h'\n{sites}"));
    project.run_command("apply").await;
    project.run_command("sweep").await;
    project.builder.set_response(500, &[]);
    for repo in &repos[..BEHIND_COUNT as usize] {
        project.push_and_deliver(*repo).await;
    }
    wait_for_count(&client, &project, "dead", BEHIND_COUNT).await;

    let mut medians = Vec::new();
    for path in [
        "/api/overview",
        "/api/status?search=r1&limit=50",
        "/",
        "/?search=r1",
        "/site?name=s7&repo=acme/r7",
        "/metrics",
    ] {
        let mut times = Vec::new();
        for _ in 0..REQUEST_COUNT {
            let started_at = Instant::now();
            fetch_text(&client, &project, path).await;
            times.push(started_at.elapsed());
        }
        medians.push((path, compute_percentile(&mut times, 50)));
    }
    medians
}

async fn fetch_text(client: &reqwest::Client, project: &Project, path: &str) -> String {
    let response = client.get(format!("{}{path}", project.url)).bearer_auth(ADMIN_TOKEN).send().await;
    response.unwrap().error_for_status().unwrap().text().await.unwrap()
}

async fn wait_for_count(client: &reqwest::Client, project: &Project, state: &str, expected_count: u64) {
    let has_count = async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let overview: Value = serde_json::from_str(&fetch_text(client, project, "/api/overview").await).unwrap();
        (overview["counts"]["states"][state] == expected_count).then_some(())
    };
    wait_until(state, SETUP_TIMEOUT, has_count).await.unwrap();
}
