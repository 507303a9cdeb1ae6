//! The client's CPU time for sweeping `git` repos, compared with `git ls-remote` in a loop.

use std::time::Duration;

use headsync_fakes::{GitServer, format_file_change, wait_until};
use tokio::process::Command;

use crate::harness::{Project, TIMEOUT};
use crate::measurement::read_cpu_time;

const REPO_COUNT: usize = 1000;

/// The shell's `time` counts only its own children, so it excludes the server.
const LS_REMOTE_LOOP: &str = r#"TIMEFORMAT='%U %S'
time for ((number = 0; number < $2; number++)); do git ls-remote "$1/r$number" refs/heads/main || exit; done"#;

pub async fn measure_git_sweep() {
    let server = GitServer::start().await.unwrap();
    server.create_repo("origin").unwrap();
    server.push("origin", "main", &format_file_change("index.md", "text")).unwrap();
    for number in 0..REPO_COUNT {
        server.add_alias("origin", &format!("r{number}")).unwrap();
    }

    let sweep_time = time_sweep(&server).await;
    let ls_remote_time = time_ls_remote_loop(&server).await;
    println!(
        "  {REPO_COUNT} repos: {sweep_time:.0?} of CPU for a sweep and {ls_remote_time:.0?} for `git ls-remote`, a ratio of {:.3}",
        sweep_time.div_duration_f64(ls_remote_time)
    );
}

/// Measures the whole `serve` process.
async fn time_sweep(server: &GitServer) -> Duration {
    let mut project = Project::new().await;
    let mut config = format!(
        "[reconcile]\nbudget = 2000\ninterval = '1h'\n[[source]]\nname = 'remote'\nkind = 'git'\nurl = '{}'\n",
        server.url
    );
    for number in 0..REPO_COUNT {
        let keys = "source = 'remote'\nfirst_sight = 'adopt'";
        config += &project.format_site(&format!("s{number}"), &format!("r{number}"), keys);
    }
    project.write_config(&config);
    project.start_server().await;
    let is_adopted = async || {
        tokio::time::sleep(Duration::from_secs(3)).await;
        (project.run_json("status --state adopted").await.as_array().unwrap().len() == REPO_COUNT).then_some(())
    };
    wait_until("every site to be adopted", TIMEOUT, is_adopted).await.unwrap();

    server.take_traffic();
    let cpu_before = read_cpu_time(project.server_id());
    project.run_command("sweep").await;
    let cpu_after = read_cpu_time(project.server_id());
    assert_eq!(server.take_traffic().request_count, REPO_COUNT);
    cpu_after - cpu_before
}

async fn time_ls_remote_loop(server: &GitServer) -> Duration {
    let mut command = Command::new("bash");
    command.args(["-c", LS_REMOTE_LOOP, "bash", &server.url, &REPO_COUNT.to_string()]);
    let output = command.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("LC_ALL", "C")]).output().await.unwrap();
    let times = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{times}");
    Duration::from_secs_f64(times.split_whitespace().map(|seconds| seconds.parse::<f64>().unwrap()).sum())
}
