//! Times commands and requests to a running server.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use headsync_fakes::wait_until;

use crate::harness::{ADMIN_TOKEN, Project, TIMEOUT};
use crate::measurement::compute_percentile;

/// Frequent sweeps with a large budget, so that setup takes seconds.
pub const FAST_SWEEPS: &str = "[reconcile]\nbudget = 2000\ninterval = '5s'\n";

/// A single timing can be off by 50%.
pub const REPEAT_COUNT: usize = 5;

pub fn print_median(label: &str, mut times: Vec<Duration>) {
    println!("    {label}: {:.1?}", compute_percentile(&mut times, 50));
}

/// Times a command, or a `GET` request if `line` is a path.
pub async fn time_operation(project: &Project, line: &str) -> Duration {
    let client = reqwest::Client::new();
    let started_at = Instant::now();
    if line.starts_with('/') {
        let response = client.get(format!("{}{line}", project.url)).bearer_auth(ADMIN_TOKEN).send().await;
        response.unwrap().error_for_status().unwrap().bytes().await.unwrap();
    } else {
        project.run_command(line).await;
    }
    started_at.elapsed()
}

pub async fn time_operations(project: &Project, lines: &[&str]) {
    for line in lines {
        print_median(line, stream::iter(0..REPEAT_COUNT).then(|_| time_operation(project, line)).collect().await);
    }
    println!("    the server's peak: {:.0} MB", project.get_peak_megabytes());
}

pub async fn wait_for_row_count(project: &Project, line: &str, count: usize) {
    let is_complete = async || {
        // Listing every row is expensive, so frequent polling would slow the server.
        tokio::time::sleep(Duration::from_secs(3)).await;
        (project.run_json(line).await.as_array().unwrap().len() == count).then_some(())
    };
    wait_until(line, 3 * TIMEOUT, is_complete).await.unwrap();
}
