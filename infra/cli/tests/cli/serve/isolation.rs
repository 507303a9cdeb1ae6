//! Stalled clients and hanging destinations use only their own share of the server.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use headsync_fakes::{Webhook, wait_until};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::harness::{Project, TIMEOUT};
use crate::stack::MACHINE_LOCK;

/// GitHub abandons a delivery after this time.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);

fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
}

async fn connect_to(project: &Project) -> TcpStream {
    TcpStream::connect(project.url.trim_start_matches("http://")).await.unwrap()
}

async fn assert_webhooks_are_stored(project: &Project) {
    for padding_bytes in [0, 4 << 20] {
        let mut push = project.github.push(1, "main", "Edit").unwrap();
        push.payload["padding"] = "x".repeat(padding_bytes).into();
        assert_eq!(timeout(DELIVERY_TIMEOUT, project.github.deliver(&push)).await, Ok(202), "{padding_bytes} bytes");
    }
}

/// Accepts connections and never responds.
struct HangingServer {
    url: String,
    connection_count: Arc<AtomicUsize>,
    _task: JoinSet<()>,
}

impl HangingServer {
    fn start() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(4096).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let connection_count = Arc::new(AtomicUsize::new(0));
        let mut task = JoinSet::new();
        let counter = Arc::clone(&connection_count);
        task.spawn(async move {
            let mut connections = Vec::new();
            loop {
                connections.push(listener.accept().await.unwrap());
                counter.fetch_add(1, Ordering::Relaxed);
            }
        });
        Self { url, connection_count, _task: task }
    }

    fn get_connection_count(&self) -> usize {
        self.connection_count.load(Ordering::Relaxed)
    }

    async fn wait_for_connections(&self, minimum: usize) {
        let has_enough = async || (self.get_connection_count() >= minimum).then_some(());
        wait_until(&format!("{minimum} connections"), TIMEOUT, has_enough).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "loads the machine"]
async fn idle_connections_do_not_block_webhooks() {
    let _lock = MACHINE_LOCK.lock().await;
    raise_file_limit();
    let project = Project::start_with_docs_site("").await;
    let requests = ["", "GET / HTTP/1.1\r\n", "POST /github HTTP/1.1\r\nHost: a\r\nContent-Length: 9999\r\n\r\n"];
    let mut connections = Vec::new();
    for request in requests.iter().cycle().take(2100) {
        let mut connection = connect_to(&project).await;
        connection.write_all(request.as_bytes()).await.unwrap();
        connections.push(connection);
    }
    assert_webhooks_are_stored(&project).await;
}

#[tokio::test]
#[ignore = "loads the machine"]
async fn stalled_bodies_do_not_block_webhooks_and_use_bounded_memory() {
    let _lock = MACHINE_LOCK.lock().await;
    for (request_count, sent_bytes) in [(8, 1), (200, 300 << 10), (24, 20 << 20)] {
        let project = Project::start_with_docs_site("").await;
        let baseline_megabytes = project.get_peak_megabytes();
        let head =
            format!("POST /github HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n", sent_bytes + 1);
        let request: Arc<str> = (head + &" ".repeat(sent_bytes)).into();
        let mut senders = JoinSet::new();
        for _ in 0..request_count {
            let mut connection = connect_to(&project).await;
            let request = Arc::clone(&request);
            senders.spawn(async move { connection.write_all(request.as_bytes()).await.map(|()| connection) });
        }
        let mut stalled_connections = Vec::new();
        for _ in 0..6 {
            stalled_connections.push(senders.join_next().await);
        }
        assert_webhooks_are_stored(&project).await;
        let growth_megabytes = project.get_peak_megabytes() - baseline_megabytes;
        assert!(growth_megabytes < 400.0, "{request_count} requests took {growth_megabytes} MB");
    }
}

#[tokio::test]
#[ignore = "loads the machine"]
async fn concurrent_large_webhooks_wait_for_memory_and_are_all_stored() {
    let _lock = MACHINE_LOCK.lock().await;
    let project = Project::start_with_docs_site("").await;
    let body = axum::body::Bytes::from(json!({ "zen": "x".repeat(5 << 20) }).to_string());
    let signature = headsync_fakes::compute_signature(headsync_fakes::GitHub::WEBHOOK_SECRET, &body);
    let client = reqwest::Client::new();
    let send_ping = async |_| {
        let request = client.post(project.get_inbound_url("/github")).header("content-type", "application/json");
        let request = request.header("x-github-event", "ping").header("x-hub-signature-256", &signature);
        request.body(body.clone()).send().await.unwrap().text().await.unwrap()
    };
    assert_eq!(join_all((0..24).map(send_ping)).await, [r#"{"status":"ping"}"#; 24]);
}

#[tokio::test]
#[ignore = "loads the machine"]
async fn hanging_rule_destination_delays_no_deploy_or_call() {
    let _lock = MACHINE_LOCK.lock().await;
    raise_file_limit();
    let mut project = Project::new().await;
    let destination = HangingServer::start();
    project.github.create_repo("acme/docs");
    project.write_file("rules", &format!("X-GitHub-Event: issues\nPOST {}/", destination.url));
    let call =
        format!("[call]\ntoken.env = 'HEADSYNC_ADMIN_TOKEN'\ndestinations.cms = '{}/open/cms'", project.builder.url);
    project
        .write_config(&format!("[router]\nrules = 'rules'\n{call}\n{}", project.format_site("docs", "acme/docs", "")));
    project.start_server().await;
    project.wait_for_state("docs", "live").await;
    let deliver_issue = async |_| project.github.deliver(&Webhook::new("issues", json!({ "action": "opened" }))).await;
    let statuses: Vec<_> = stream::iter(0..4200).map(deliver_issue).buffer_unordered(32).collect().await;
    assert_eq!(statuses, [202; 4200]);
    destination.wait_for_connections(16).await;

    let call = reqwest::Client::new().get(project.get_inbound_url("/call?webhook=cms&debounce=0"));
    call.bearer_auth(&project.admin_token).send().await.unwrap().error_for_status().unwrap();
    let head = project.push_and_deliver(1).await;
    let requests = timeout(DELIVERY_TIMEOUT, project.wait_for_requests(3)).await.unwrap();
    assert!(requests.iter().any(|request| request.sha() == head));
    assert!(requests.iter().any(|request| request.uri.path() == "/open/cms"));
}

#[tokio::test]
#[ignore = "loads the machine"]
async fn hanging_syncs_open_a_bounded_number_of_connections() {
    let _lock = MACHINE_LOCK.lock().await;
    raise_file_limit();
    let mut project = Project::new().await;
    let target = HangingServer::start();
    project.github.create_repo("acme/docs");
    let content_repo = project.github.create_repo("acme/content");
    let files: Vec<_> = (0..256).map(|index| format!("posts/{index}")).collect();
    let commands: String = files.iter().map(|path| headsync_fakes::format_file_change(path, "text")).collect();
    project.github.push_changes(content_repo, "main", "Add posts", &commands).unwrap();
    let keys = format!(
        "target = {{ kind = 'http', url = '{}', secret.env = 'DEPLOY_SECRET', timeout = '2m' }}\n\
         width = 256\nentity = [{{ kind = 'post', paths = ['posts/{{post}}'] }}]",
        target.url
    );
    let syncs: String =
        (0..12).map(|index| project.format_site(&format!("sync-{index}"), "acme/content", &keys)).collect();
    project.write_config(&(syncs + &project.format_site("docs", "acme/docs", "")));
    project.start_server().await;
    target.wait_for_connections(256).await;

    let head = project.push_and_deliver(1).await;
    timeout(DELIVERY_TIMEOUT, project.wait_until_live("docs", &head)).await.unwrap();
    // No event marks the last connection, so this waits for a second in which the count does not grow.
    let mut previous_count = 0;
    while previous_count < target.get_connection_count() {
        previous_count = target.get_connection_count();
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    assert!(previous_count <= 2048, "{previous_count} connections");
}
