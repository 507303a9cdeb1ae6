//! The receiver as Lambda runs it, compared with an equivalent in Node. Both call the emulator over TLS.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::routing::{get, post};
use axum::{Json, Router};
use headsync_aws_api::{AwsClient, AwsRequest, SQS};
use headsync_fakes::{GitHub, compute_signature};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};
use tokio::sync::{Mutex, mpsc};

use crate::harness::{Project, get_env_var, get_tool_path, read_peak_megabytes};
use crate::measurement::{compute_percentile, read_cpu_time};
use crate::operations::wait_for_row_count;
use crate::pushes::create_recorded_pushes;

const START_COUNT: usize = 9;
const RUN_COUNT: usize = 5;
const WARM_UP_CALLS: usize = 50;
const TIMED_CALLS: usize = 300;

/// The number of consecutive calls to one function. The functions alternate, as the machine's speed drifts within seconds.
const CALLS_PER_BATCH: usize = 10;

/// After this many calls, Node has compiled its hot code.
const LONG_WARM_UP_CALLS: usize = 5000;

/// Lambda's limit of 6 MiB is on the whole event.
const MAX_BODY_BYTES: usize = 6_200_000;

/// The largest configuration that a stack of the default size accepts.
const MAX_CONFIG_BYTES: usize = 1_000_000;

#[derive(Clone, Copy, Debug)]
enum Side {
    Headsync,
    Node,
}

const SIDES: [Side; 2] = [Side::Headsync, Side::Node];

pub async fn measure_receiver() {
    let mut project = Project::new().await;
    project.url = get_env_var("HEADSYNC_URL");
    project.admin_token = get_env_var("HEADSYNC_ADMIN_TOKEN");
    let pushes = create_recorded_pushes(&project, 100);
    let github = &project.github.url;
    let site = project.format_site("all", "acme/*", "");
    let config = format!("[github]\napi_url = '{github}'\nwebhook_secret.env = 'WEBHOOK_SECRET'\n{site}");
    project.write_file("headsync.toml", &config);
    project.run_command("apply").await;
    wait_for_row_count(&project, "status --state adopted", pushes.len()).await;

    // No worker reads this queue, so no worker competes for CPU time.
    let input = json!({ "QueueName": "unread.fifo", "Attributes": { "FifoQueue": "true" } });
    let output: Value = AwsClient::default().call(AwsRequest::operation(&SQS, "CreateQueue", &input)).await.unwrap();
    let queue = output["QueueUrl"].as_str().unwrap();
    let (_proxy, tls_endpoint) = start_tls_proxy(project.directory.path()).await;
    let build_command = |side: Side| {
        let headsync = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("lambda/headsync-receiver/bootstrap");
        let mut command = match side {
            Side::Headsync => Command::new(headsync),
            Side::Node => build_node_command("receiver.js"),
        };
        if matches!(side, Side::Node) {
            command.env("WEBHOOK_SECRET", GitHub::WEBHOOK_SECRET);
        }
        command.env("AWS_ENDPOINT_URL", &tls_endpoint).env("HEADSYNC_OBSERVE_QUEUE", queue);
        command.env("SSL_CERT_FILE", project.directory.path().join("roots.pem"));
        command.env("NODE_EXTRA_CA_CERTS", project.directory.path().join("certificate.pem"));
        command
    };

    // Starts are timed first, because they include the emulator's time, which grows with each stored receipt.
    let mut start_times = SIDES.map(|_| Vec::new());
    for push in &pushes[..START_COUNT] {
        for (side, times) in SIDES.into_iter().zip(&mut start_times) {
            let started_at = Instant::now();
            Function::start(build_command(side)).await.invoke(push).await;
            times.push(started_at.elapsed());
        }
    }
    for (side, mut times) in SIDES.into_iter().zip(start_times) {
        println!("  {side:?}: {:.1?} to the first 202", compute_percentile(&mut times, 50));
    }

    for (run_count, warm_up_calls) in [(RUN_COUNT, WARM_UP_CALLS), (1, LONG_WARM_UP_CALLS)] {
        let mut pairs = Vec::new();
        for _ in 0..run_count {
            pairs.push(measure_pair(SIDES.map(build_command), &pushes, warm_up_calls).await);
        }
        for (index, side) in SIDES.into_iter().enumerate() {
            let mut cpu_times = Vec::from_iter(pairs.iter().map(|pair| pair[index].cpu_per_call));
            let cpu_per_call = compute_percentile(&mut cpu_times, 50);
            let peak_megabytes = pairs.iter().map(|pair| pair[index].peak_megabytes).sum::<f64>() / run_count as f64;
            println!(
                "  {side:?}, after {warm_up_calls} calls: {cpu_per_call:.2?} of CPU a call, {peak_megabytes:.1} MB"
            );
        }
    }

    // The router stores the whole body, and random data does not compress.
    project.write_file("rules", "DROP");
    project.write_file("headsync.toml", &format!("router.rules = 'rules'\n{config}"));
    project.run_command("apply").await;
    let mut large_push = pushes[0].clone();
    let mut function = Function::start(build_command(Side::Headsync)).await;
    large_push["padding"] =
        std::iter::repeat_with(fastrand::alphanumeric).take(MAX_BODY_BYTES).collect::<String>().into();
    for _ in 0..10 {
        function.invoke(&large_push).await;
    }
    println!("  headsync, routing ten bodies of 6.2 MB: {:.0} MB", function.get_usage().1);

    let format_site = |number| project.format_site(&format!("s{number}"), &format!("a/{number}"), "");
    let sites: String = (0..MAX_CONFIG_BYTES / format_site(9999).len() - 10).map(format_site).collect();
    project.write_file("headsync.toml", &format!("router.rules = 'rules'\n{config}{sites}"));
    project.run_command("apply").await;
    let mut function = Function::start(build_command(Side::Headsync)).await;
    function.invoke(&large_push).await;
    println!("  headsync, one such body under a configuration of 1 MB: {:.0} MB", function.get_usage().1);
}

fn build_node_command(script: &str) -> Command {
    let mut node = Command::new("node");
    node.arg(get_tool_path("peers").join(script)).kill_on_drop(true);
    node
}

/// Writes the proxy's certificate to `directory`: as `certificate.pem`, and after the system's roots as `roots.pem`.
async fn start_tls_proxy(directory: &Path) -> (Child, String) {
    let script = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=emulator \
                  -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false \
                  && cat /etc/ssl/certs/ca-certificates.crt certificate.pem > roots.pem";
    assert!(Command::new("sh").args(["-c", script]).current_dir(directory).output().await.unwrap().status.success());
    let mut proxy = build_node_command("tls.js").current_dir(directory).stdout(Stdio::piped()).spawn().unwrap();
    let port = BufReader::new(proxy.stdout.as_mut().unwrap()).lines().next_line().await.unwrap().unwrap();
    (proxy, format!("https://127.0.0.1:{port}"))
}

struct Measurement {
    cpu_per_call: Duration,
    peak_megabytes: f64,
}

async fn measure_pair(commands: [Command; 2], pushes: &[Value], warm_up_calls: usize) -> [Measurement; 2] {
    let mut pushes = pushes.iter().cycle();
    let mut functions = Vec::new();
    for command in commands {
        let mut function = Function::start(command).await;
        for push in pushes.by_ref().take(warm_up_calls) {
            function.invoke(push).await;
        }
        functions.push(function);
    }
    let initial_cpu_times = Vec::from_iter(functions.iter().map(|function| function.get_usage().0));
    for (call_index, push) in pushes.take(2 * TIMED_CALLS).enumerate() {
        functions[call_index / CALLS_PER_BATCH % 2].invoke(push).await;
    }
    std::array::from_fn(|index| {
        let (cpu_time, peak_megabytes) = functions[index].get_usage();
        Measurement { cpu_per_call: (cpu_time - initial_cpu_times[index]) / TIMED_CALLS as u32, peak_megabytes }
    })
}

/// A function's process, and the Lambda Runtime API that it calls.
struct Function {
    process: Child,
    events: mpsc::UnboundedSender<String>,
    replies: mpsc::UnboundedReceiver<Value>,
}

impl Function {
    async fn start(mut command: Command) -> Self {
        let (events, pending_events) = mpsc::unbounded_channel();
        let (reply_sender, replies) = mpsc::unbounded_channel();
        let pending_events = Arc::new(Mutex::new(pending_events));
        let headers = [("lambda-runtime-aws-request-id", "1"), ("lambda-runtime-deadline-ms", "4000000000000")];
        let next = async move || (headers, pending_events.lock().await.recv().await.unwrap_or_default());
        let reply = async move |body: String| Json(reply_sender.send(serde_json::from_str(&body).unwrap()).is_ok());
        let api = Router::new().route("/next", get(next)).route("/1/response", post(reply));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        command.env("AWS_LAMBDA_RUNTIME_API", listener.local_addr().unwrap().to_string());
        command.envs(["NAME", "VERSION", "MEMORY_SIZE"].map(|name| (format!("AWS_LAMBDA_FUNCTION_{name}"), "128")));
        tokio::spawn(axum::serve(listener, Router::new().nest("/2018-06-01/runtime/invocation", api)).into_future());
        Self { process: command.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap(), events, replies }
    }

    async fn invoke(&mut self, push: &Value) {
        let mut event: Value = serde_json::from_str(include_str!("../../../../events/push.json")).unwrap();
        let body = push.to_string();
        event["headers"]["x-hub-signature-256"] = compute_signature(GitHub::WEBHOOK_SECRET, body.as_bytes()).into();
        event["headers"]["x-github-delivery"] = json!(format!("{:032x}", fastrand::u128(..)));
        event["body"] = body.into();
        self.events.send(event.to_string()).unwrap();
        let reply = self.replies.recv().await.unwrap();
        assert_eq!(reply["statusCode"], 202, "{reply}");
    }

    /// Returns the CPU time and the peak memory in megabytes.
    fn get_usage(&self) -> (Duration, f64) {
        let pid = self.process.id().unwrap();
        (read_cpu_time(pid), read_peak_megabytes(pid))
    }
}
