//! Each feature at a typical size and at ten times that size, through the command, the API and the status page.

use std::fmt::Write;
use std::time::Instant;

use futures::{StreamExt, stream};
use headsync_fakes::{Webhook, format_file_change};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::Project;
use crate::measurement::compute_percentile;
use crate::operations::{FAST_SWEEPS, REPEAT_COUNT, print_median, time_operation, time_operations, wait_for_row_count};

/// Each site has its own `[[site]]` table, which is slower than one repo pattern. 100 sites have a pending deploy.
pub async fn measure_sites() {
    for count in [10_000, 100_000] {
        let mut project = Project::new().await;
        let mut sites = String::new();
        for number in 0..count {
            project.github.create_repo(&format!("acme/r{number}"));
            sites += &project.format_site(&format!("s{number}"), &format!("acme/r{number}"), "first_sight = 'adopt'");
        }
        project.write_config(&format!("{FAST_SWEEPS}{sites}"));
        project.start_server().await;
        wait_for_row_count(&project, "status --state adopted", count).await;
        println!("  {count} sites");

        let mut apply_times = Vec::new();
        let mut start_times = Vec::new();
        for hours in 1..=REPEAT_COUNT {
            project.write_config(&format!("[reconcile]\nbudget = 2000\ninterval = '{hours}h'\n{sites}"));
            apply_times.push(time_operation(&project, "apply").await);
            project.run_command("sweep").await;
        }
        print_median("apply", apply_times);
        time_operations(&project, &["check"]).await;
        for _ in 0..REPEAT_COUNT {
            project.stop_server(Signal::KILL).await;
            let started_at = Instant::now();
            project.start_server().await;
            start_times.push(started_at.elapsed());
        }
        print_median("starting", start_times);

        project.builder.set_response(500, &[]);
        for index in 1..=100 {
            project.push_and_deliver(index * count as u64 / 100).await;
        }
        wait_for_row_count(&project, "status --behind", 100).await;
        project.write_file("new.toml", project.format_site("new", "acme/r0", "").trim_start_matches("[[site]]"));
        let commands = ["status --behind", "status", "why s7", "history s7", "pause s7", "site add new.toml", "sweep"];
        time_operations(&project, &[&commands[..], &["/api/status", "/", "/site?name=s7"]].concat()).await;
    }
}

pub async fn measure_dead_letters() {
    for count in [1000, 10_000] {
        let mut project = Project::new().await;
        for number in 0..count {
            project.github.create_repo(&format!("acme/r{number}"));
        }
        let site = project.format_site("all", "acme/*", "first_sight = 'deploy'\nretry.attempts = 1");
        project.write_config(&format!("{FAST_SWEEPS}{site}"));
        project.builder.set_response(500, &[]);
        project.start_server().await;
        wait_for_row_count(&project, "dead list", count).await;
        println!("  {count} dead letters");
        time_operations(&project, &["dead list", "status --behind", "/api/dead", "/"]).await;
        let retry = async |_| {
            wait_for_row_count(&project, "dead list", count).await;
            time_operation(&project, "dead retry --all").await
        };
        print_median("dead retry --all", stream::iter(0..REPEAT_COUNT).then(retry).collect().await);
    }
}

/// Only the last rule matches, and it forwards the webhook.
pub async fn measure_router() {
    for (rule_count, bytes) in [(100, 7000), (1000, 7000), (1000, 2_500_000), (1000, 25_000_000)] {
        let mut project = Project::new().await;
        let mut text = String::new();
        for number in 1..=rule_count {
            writeln!(text, "X-GitHub-Event: issues\n$number: {number}\nPOST {}/open/\n", project.builder.url).unwrap();
        }
        project.write_file("rules", &text);
        project.write_config("[router]\nrules = 'rules'");
        project.start_server().await;
        let row = |id| json!({ "id": id, "sha": format!("{:032x}", fastrand::u128(..)), "text": "Some words of it" });
        let rows: Vec<_> = (0..bytes / 80).map(row).collect();
        let webhook = json!({ "number": rule_count, "rows": rows });
        let mut times = Vec::new();
        for index in 0..5 {
            let webhook = Webhook::new("issues", webhook.clone());
            let started_at = Instant::now();
            assert_eq!(project.github.deliver(&webhook).await, 202);
            times.push(project.wait_for_requests(index + 1).await[index].arrived_at - started_at);
        }
        println!(
            "  {rule_count} rules, {bytes} bytes\n    webhook to forward: {:.1?}",
            compute_percentile(&mut times, 50)
        );
        time_operations(&project, &["event list", "/"]).await;
    }
}

/// One push changes the directory of every second site.
pub async fn measure_monorepo() {
    for count in [5, 50] {
        let mut project = Project::new().await;
        let repo_id = project.github.create_repo("acme/all");
        let site =
            |number| project.format_site(&format!("s{number}"), "acme/all", &format!("paths = ['s{number}/**']"));
        project.write_config(&(0..count).map(site).collect::<String>());
        project.start_server().await;
        wait_for_row_count(&project, "status --state live", count).await;

        let files: Vec<_> =
            (0..count).step_by(2).map(|number| format_file_change(&format!("s{number}/a"), "")).collect();
        let push = project.github.push_changes(repo_id, "main", "Edit", &files.concat()).unwrap();
        let call_count = project.github.state().calls.len();
        let started_at = Instant::now();
        project.github.deliver(&push).await;
        let elapsed = project.wait_for_requests(count + files.len()).await.last().unwrap().arrived_at - started_at;
        let call_count = project.github.state().calls.len() - call_count;
        println!("  {count} sites: {} deploys in {elapsed:.0?}, for {call_count} requests to GitHub", files.len());
    }
}
