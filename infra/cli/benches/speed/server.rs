//! `serve`: webhook throughput, and the latency from a push to its target.

use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::time::{Duration, Instant};

use headsync_fakes::{GitHub, compute_signature, wait_until};
use serde_json::json;
use tokio::process::{Child, Command};

use crate::harness::{Project, TIMEOUT, get_tool_path};
use crate::measurement::compute_percentile;
use crate::operations::wait_for_row_count;
use crate::pushes::create_recorded_pushes;

const ROUND_COUNT: usize = 5;

/// Each round measures every server, so that a temporary slowdown of the machine does not bias the comparison.
pub async fn measure_throughput() {
    let mut project = Project::new().await;
    let format_lua_row = |push: &serde_json::Value| {
        let body = push.to_string();
        format!("{{[==[{body}]==], '{}'}}", compute_signature(GitHub::WEBHOOK_SECRET, body.as_bytes()))
    };
    let pushes: Vec<_> = create_recorded_pushes(&project, 100).iter().map(format_lua_row).collect();
    project.write_file("load.lua", &format!("pushes = {{{}}}\n{}", pushes.join(","), include_str!("load.lua")));
    project.write_config(&project.format_site("all", "acme/*", ""));
    project.start_server().await;
    project.wait_for_state("all", "adopted").await;

    let signature = json!({ "source": "header", "name": "X-Hub-Signature-256" });
    let rule = json!({ "type": "payload-hmac-sha256", "secret": GitHub::WEBHOOK_SECRET, "parameter": signature });
    let hook = json!({ "id": "github", "execute-command": "/bin/true", "trigger-rule": { "match": rule } });
    project.write_file("hooks.json", &json!([hook]).to_string());
    let (_node, node_url) = start_peer(&project, &format!("exec node {}", quote_peer_path("server.js"))).await;
    let (_adnanh, adnanh_url) = start_peer(&project, "exec webhook -ip 127.0.0.1 -port $PORT -hooks hooks.json").await;

    let url = project.get_inbound_url("/github");
    let servers = [
        ("headsync, with a source that takes 100 ms", &url, Duration::from_millis(100)),
        ("headsync, with a source that responds at once", &url, Duration::ZERO),
        ("Octokit", &node_url, Duration::ZERO),
        ("adnanh/webhook", &adnanh_url, Duration::ZERO),
    ];
    let mut results = servers.map(|_| (Vec::new(), 0, 0));
    for _ in 0..ROUND_COUNT {
        for ((_, url, source_latency), (rates, failure_count, read_count)) in servers.iter().zip(&mut results) {
            project.github.state().latency = *source_latency;
            project.github.state().calls.clear();
            let (rate, failed) = generate_load(&project, url).await;
            rates.push(rate);
            *failure_count += failed;
            *read_count += project.github.state().calls.len();
            // Each server has a backlog when the load stops, and the peers do not report when it has drained.
            tokio::time::sleep(Duration::from_secs(10)).await;
        }
    }
    for ((name, ..), (mut rates, failure_count, read_count)) in servers.into_iter().zip(results) {
        rates.sort_unstable();
        println!("  {name}: {} webhooks a second, of {rates:?}; {failure_count} failed", rates[ROUND_COUNT / 2]);
        println!("    {} requests to the source in a round", read_count / ROUND_COUNT);
    }
}

fn quote_peer_path(name: &str) -> String {
    format!("'{}'", get_tool_path("peers").join(name).display())
}

/// Starts a third-party server for comparison, and returns its process and webhook URL.
async fn start_peer(project: &Project, command_line: &str) -> (Child, String) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", command_line]).current_dir(project.directory.path()).stdout(Stdio::null()).kill_on_drop(true);
    let child = command.env("PORT", address.port().to_string()).env("WEBHOOK_SECRET", GitHub::WEBHOOK_SECRET).spawn();
    wait_until(command_line, TIMEOUT, async || TcpStream::connect(address).ok()).await.unwrap();
    (child.unwrap(), format!("http://{address}/hooks/github"))
}

/// Returns the successful requests per second, and the number of failed requests.
async fn generate_load(project: &Project, url: &str) -> (u64, u64) {
    let run_id = format!("{:024x}", fastrand::u128(..1 << 96));
    let arguments = ["-t1", "-c64", "-d5s", "-s", "load.lua", url, "--", &run_id];
    let output = Command::new("wrk").args(arguments).current_dir(project.directory.path()).output().await.unwrap();
    serde_json::from_str(str::from_utf8(&output.stdout).unwrap().lines().last().unwrap()).unwrap()
}

/// Measures from sending the webhook until the target receives its request, which includes the time of both fakes.
pub async fn measure_latency() {
    for hanging_count in [0, 1000] {
        let mut project = Project::new().await;
        let hanging_listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", hanging_listener.local_addr().unwrap());
        let target =
            format!("target = {{ kind = 'http', url = '{url}', timeout = '5m', secret.env = 'DEPLOY_SECRET' }}");
        // Five pushes to each repo stay within its burst of reads.
        let repo_ids = Vec::from_iter((0..200).map(|number| project.github.create_repo(&format!("acme/r{number}"))));
        for number in 0..hanging_count {
            project.github.create_repo(&format!("slow/r{number}"));
        }
        let slow_site = project.format_site("slow", "slow/*", &format!("first_sight = 'deploy'\n{target}"));
        project.write_config(&(project.format_site("docs", "acme/*", "") + &slow_site));
        project.start_server().await;
        let mut connections = Vec::new();
        while connections.len() < hanging_count {
            connections.push(hanging_listener.accept().await.unwrap());
        }
        wait_for_row_count(&project, "status --state adopted", repo_ids.len()).await;

        let mut latencies = Vec::new();
        for repo_id in repo_ids.iter().cycle().take(1000) {
            let push = project.github.push(*repo_id, "main", "Edit").unwrap();
            let sent_at = Instant::now();
            assert_eq!(project.github.deliver(&push).await, 202);
            latencies.push(project.wait_for_deploy(push.sha()).await.arrived_at - sent_at);
        }
        let [median, p99] = [50, 99].map(|percent| compute_percentile(&mut latencies, percent));
        println!(
            "  beside {hanging_count} hanging targets: {median:.1?} at the median, {p99:.1?} at the 99th percentile"
        );
    }
}
