//! Content sync and the debouncer, under `serve`.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use headsync_fakes::{GitHub, format_file_change};

use crate::harness::Project;
use crate::measurement::{compute_percentile, read_cpu_time};

const BLOG: &str = include_str!("../../../examples/blog/headsync.toml");

async fn start_blog_server() -> Project {
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    project.write_config(&project.format_site("docs", "acme/docs", &BLOG[BLOG.find("[[site.entity]]").unwrap()..]));
    project.start_server().await;
    project.wait_for_state("docs", "adopted").await;
    project
}

fn format_posts(count: usize, files_per_post: usize) -> String {
    let format_path =
        |index| format!("content/u{}/posts/p{}/{index}.md", index / files_per_post % 10, index / files_per_post);
    (0..count * files_per_post).map(|index| format_file_change(&format_path(index), "")).collect()
}

pub async fn measure_sync() {
    for count in [1000, 10_000] {
        let project = start_blog_server().await;
        project.builder.set_response_delay(Duration::from_millis(50));
        let push = project.github.push_changes(1, "main", "Write", &format_posts(count, 1)).unwrap();
        project.github.deliver(&push).await;
        let requests = project.wait_for_requests(count).await;
        let elapsed_seconds = (requests[count - 1].arrived_at - requests[0].arrived_at).as_secs_f64() + 0.05;
        let critical_path = count.div_ceil(16) as f64 * 0.05;
        println!(
            "  {count} posts in {elapsed_seconds:.2} s, {:.2} times the critical path",
            elapsed_seconds / critical_path
        );
    }
}

pub async fn measure_plan() {
    for file_count in [10_000, 100_000] {
        let project = start_blog_server().await;
        let base = project.github.first_commit.clone();
        let head = project.github.state().git.commit(Some(&base), "Write", &format_posts(file_count / 40, 40)).unwrap();
        let cpu_before = read_cpu_time(project.server_id());
        let line_count = project.run_command(&format!("plan docs {base}..{head}")).await.lines().count();
        let cpu_after = read_cpu_time(project.server_id());
        let peak = project.get_peak_megabytes();
        println!(
            "  {file_count} files to {line_count} lines in {:.0?} of CPU, at a peak of {peak:.0} MB",
            cpu_after - cpu_before
        );
    }
}

pub async fn measure_windows() {
    const DEBOUNCE: u64 = 15;
    let mut project = Project::new().await;
    let client = reqwest::Client::new();
    project.write_file("headsync.toml", "outbound.allow = ['127.0.0.1']\ncall.token.env = 'WEBHOOK_SECRET'");
    project.start_server().await;
    let token = GitHub::WEBHOOK_SECRET;
    let builder = &project.builder.url;
    let send_call = async |index: u32| {
        let url = format!("/call?token={token}&debounce={DEBOUNCE}&webhook={builder}/open/{index}");
        let called_at = Instant::now();
        client.get(project.get_inbound_url(&url)).send().await.unwrap().error_for_status().unwrap();
        called_at + Duration::from_secs(DEBOUNCE)
    };
    let started_at = tokio::time::Instant::now();
    // At 1,000 calls per second, every window is open before the first fires.
    let send_paced_call = async |index: u32| {
        tokio::time::sleep_until(started_at + Duration::from_millis(index.into())).await;
        send_call(index).await
    };
    let due_times: Vec<_> = stream::iter(0..10_000).map(send_paced_call).buffered(64).collect().await;
    // Polling before the last window fires would compete with the server for CPU time.
    tokio::time::sleep_until((due_times[9999] + Duration::from_secs(1)).into()).await;
    let get_delay = |request: &headsync_fakes::Request| {
        request.arrived_at - due_times[request.uri.path().rsplit('/').next().unwrap().parse::<usize>().unwrap()]
    };
    let mut delays: Vec<_> = project.wait_for_requests(10_000).await.iter().map(get_delay).collect();
    let [median, p99] = [50, 99].map(|percent| compute_percentile(&mut delays, percent));
    println!("  {} fired, {median:.0?} late at the median and {p99:.0?} at the 99th percentile", delays.len());
}
