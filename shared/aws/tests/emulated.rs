//! The adapters against the emulated stack, through a proxy that injects the faults that the emulator lacks.
#![cfg(test)]

mod loopback;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use aws_config::SdkConfig;
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use headsync_app::{DeliveryId, ReceiveOutcome, Receiver};
use headsync_aws::{DynamoStore, SqsQueue};
use headsync_aws_api::{AwsClient, SQS};
use headsync_model::{
    Key, NoMetrics, QueueMessage, RefUpdate, SourceId, StoreError, SystemClock, ThreadRandom, WebhookEvent,
    WebhookRepoInfo,
};
use headsync_simulator::simulation::{PlaintextKeyring, format_site};
use headsync_storage::{AppendOutcome, AppendRequest, Inbox, Item, Queue, RecordStore, Scheduler, Store};
use jiff::Timestamp;
use serde_json::{Value, json};

#[derive(Clone)]
enum Fault {
    Reject(Value),
    /// The request is applied, but the response is a 500.
    ApplyThenFail,
}

#[derive(Clone, Default)]
struct Proxy(Arc<Mutex<VecDeque<Fault>>>);

impl Proxy {
    async fn start() -> (Self, SdkConfig) {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self::default();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let faults = proxy.clone();
        let router = axum::Router::new()
            .fallback(async move |headers: HeaderMap, body: Bytes| faults.forward_request(headers, body).await);
        let router = router.layer(axum::extract::DefaultBodyLimit::disable());
        tokio::spawn(axum::serve(listener, router).into_future());
        (proxy, loopback::create_config(url))
    }

    async fn forward_request(&self, headers: HeaderMap, body: Bytes) -> (StatusCode, Bytes) {
        let fault = self.0.lock().unwrap().pop_front();
        if let Some(Fault::Reject(error)) = fault {
            return (StatusCode::BAD_REQUEST, error.to_string().into());
        }
        let response = reqwest::Client::new()
            .post(read_variable("AWS_ENDPOINT_URL"))
            .headers(headers)
            .body(body)
            .send()
            .await
            .unwrap();
        match fault {
            Some(_) => {
                (StatusCode::INTERNAL_SERVER_ERROR, json!({ "__type": "InternalServerError" }).to_string().into())
            }
            None => (response.status(), response.bytes().await.unwrap()),
        }
    }

    fn inject_fault(&self, fault: Fault, request_count: usize) {
        self.0.lock().unwrap().extend(std::iter::repeat_n(fault, request_count));
    }
}

fn read_variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run this through infra/test"))
}

async fn start_store() -> (Proxy, DynamoStore) {
    let (proxy, config) = Proxy::start().await;
    (proxy, DynamoStore::new(AwsClient::from_config(config), read_variable("HEADSYNC_TABLE")))
}

fn create_item() -> Item {
    let key = Key::new(format!("test-{}", fastrand::u64(..)), "-");
    Item {
        key,
        version: fastrand::i64(..),
        body: "{}".into(),
        inbox: Inbox::default(),
        due_at: None,
        group_key: None,
        expires_at: None,
    }
}

fn create_append_request() -> AppendRequest {
    AppendRequest {
        key: create_item().key,
        version: 1,
        event: "event".into(),
        initial_body: "{}".into(),
        due_at: Timestamp::MAX,
        receipt: Some(create_item()),
    }
}

fn create_cancellation_fault(code: &str) -> Fault {
    Fault::Reject(
        json!({ "__type": "TransactionCanceledException", "CancellationReasons": [{ "Code": "None" }, { "Code": code }] }),
    )
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn dynamodb_satisfies_the_store_contract() {
    headsync_simulator::contract::verify_store(&start_store().await.1, &format!("{}-", create_item().key.partition))
        .await;
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn transaction_conflicts_are_retried_a_bounded_number_of_times() {
    let (proxy, store) = start_store().await;
    let request = create_append_request();
    proxy.inject_fault(create_cancellation_fault("TransactionConflict"), 4);
    proxy.inject_fault(create_cancellation_fault("ThrottlingError"), 1);
    assert_eq!(store.append(request.clone()).await, Ok(AppendOutcome::Appended));
    assert_eq!(store.get(&request.key).await.unwrap().unwrap().inbox.generation, 1);

    proxy.inject_fault(Fault::Reject(json!({ "__type": "TransactionConflictException" })), 3);
    assert_eq!(store.put(create_item(), None).await, Ok(()));

    proxy.inject_fault(create_cancellation_fault("TransactionConflict"), 100);
    assert!(matches!(store.append(create_append_request()).await, Err(StoreError::Throttled(_))));
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn write_that_is_applied_but_returns_500_counts_once() {
    let (proxy, store) = start_store().await;
    let request = create_append_request();
    let item = create_item();
    proxy.inject_fault(Fault::ApplyThenFail, 1);
    assert_eq!(store.append(request.clone()).await, Ok(AppendOutcome::Appended));
    assert_eq!(store.get(&request.key).await.unwrap().unwrap().inbox.generation, 1);

    proxy.inject_fault(Fault::ApplyThenFail, 1);
    assert_eq!(store.put(item.clone(), None).await, Ok(()));
    proxy.inject_fault(Fault::ApplyThenFail, 1);
    assert_eq!(store.put(Item { version: 2, ..item.clone() }, Some(item.version)).await, Ok(()));
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn failed_enqueue_is_acknowledged_and_left_in_the_due_index() {
    let store = Arc::new(start_store().await.1);
    let (proxy, config) = Proxy::start().await;
    let queue = SqsQueue {
        client: AwsClient::from_config(config),
        observe_url: read_variable("HEADSYNC_OBSERVE_QUEUE"),
        drive_url: read_variable("HEADSYNC_DRIVE_QUEUE"),
        route_url: read_variable("HEADSYNC_ROUTE_QUEUE"),
    };
    let records =
        RecordStore::new(store.clone(), Arc::new(PlaintextKeyring), Arc::new(SystemClock), Arc::new(ThreadRandom));
    let receiver = Receiver::new(Scheduler::new(records, Arc::new(queue)), Arc::new(NoMetrics));
    proxy.inject_fault(Fault::Reject(json!({ "__type": "KmsThrottled" })), 10);

    let text = format!("[github]\n{}", format_site("docs", "acme/docs", ""));
    let config = headsync_config::Config::parse(&text).unwrap();
    let id = u64::from(fastrand::u32(1_000_000..));
    let repo = WebhookRepoInfo { id, name: "acme/docs".into(), default_branch: None, installation: None };
    let event = WebhookEvent::Push { repo, branch: "main".into(), update: RefUpdate::new(None, None) };
    let received = receiver
        .receive_event(&config, SourceId::GITHUB, DeliveryId { guid: &id.to_string(), hook: None }, event)
        .await;

    assert_eq!(received.unwrap(), ReceiveOutcome::Stored);
    assert!(proxy.0.lock().unwrap().len() < 10, "the enqueue was attempted");
    let due = store.list_due(Timestamp::MIN..=Timestamp::now(), 100).await.unwrap();
    assert!(due.iter().any(|(_, key)| *key == Key::for_repo(id)));
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn rules_and_calls_go_to_their_own_queue_and_each_message_names_its_tenant() {
    let (_proxy, config) = Proxy::start().await;
    let client = AwsClient::from_config(config);
    let call_sqs = async |operation, input| loopback::call_operation(&client, &SQS, operation, input).await;
    let create_queue = async |name: &str| {
        let output = call_sqs("CreateQueue", json!({ "QueueName": format!("{name}-{}", fastrand::u32(..)) })).await;
        output["QueueUrl"].as_str().unwrap().to_owned()
    };
    let drive_url = create_queue("drive").await;
    let route_url = create_queue("route").await;
    let sqs = SqsQueue { client: client.clone(), observe_url: String::new(), drive_url, route_url };
    let default_queue = headsync_rules::DEFAULT_QUEUE;
    for (body, url, expected_tenant) in [
        (json!({ "task": "drive", "site": "docs", "repo": 1 }), &sqs.drive_url, Some("docs")),
        (json!({ "task": "admit", "gate": 1 }), &sqs.drive_url, None),
        (json!({ "task": "fire", "window": "a" }), &sqs.route_url, Some("calls")),
        (json!({ "task": "route", "queue": default_queue, "place": 1, "random": 1 }), &sqs.route_url, Some("rules")),
    ] {
        let message: QueueMessage = serde_json::from_value(body).unwrap();
        sqs.send(message.clone(), std::time::Duration::ZERO).await.unwrap();
        let input = json!({ "QueueUrl": url, "MessageSystemAttributeNames": ["All"], "WaitTimeSeconds": 2 });
        let received = &call_sqs("ReceiveMessage", input).await["Messages"][0];
        assert_eq!(serde_json::from_str::<QueueMessage>(received["Body"].as_str().unwrap()).unwrap(), message);
        assert_eq!(received["Attributes"]["MessageGroupId"].as_str(), expected_tenant);
    }
}
