//! The receiver's store operations match its IAM policy in `template.yaml`, which no emulator enforces.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use headsync_app::{
    DeliveryId, ReceiveOutcome, Receiver, SiteState, TriggerTiming, WebhookContent, check_store_writable,
};
use headsync_config::SourceKind;
use headsync_debouncer::{CallBody, CallRequest};
use headsync_deployer::deployment::RolloutSelector;
use headsync_model::{
    BuildResult, ChangedIds, Index, InstallationId, Key, KeyRange, ROOT_INSTALLATION, SourceId, StoreError,
    WebhookEvent, compute_repo_path_id,
};
use headsync_router::Delivery;
use headsync_simulator::simulation::{APP_CONFIG, MemoryStore, format_site, format_source};
use headsync_storage::{AppendOutcome, AppendRequest, Error, Item, Store, Version};
use headsync_targets::DeployOutcome;
use jiff::Timestamp;

use crate::fixture::{CALLBACK_CONFIRMATION, DOCS, Fixture, generate_large_body};

const TEMPLATE: &str = include_str!("../../../../template.yaml");

const QUEUE_RULES: &str = "ENQUEUE q\n\nQUEUE q {\n  DROP\n}";
const INSTALLATION: InstallationId = 1;

/// The IAM action that the DynamoDB adapter needs for an operation, and the partition key that it applies to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Access {
    action: &'static str,
    partition: String,
}

/// One statement of the receiver's policy.
struct Statement {
    actions: Vec<String>,
    leading_keys: Vec<String>,
}

impl Statement {
    fn has_action(&self, action: &str) -> bool {
        self.actions.iter().any(|allowed| allowed == action)
    }

    fn allows(&self, access: &Access) -> bool {
        self.has_action(access.action)
            && self.leading_keys.iter().any(|pattern| matches_pattern(pattern, &access.partition))
    }
}

/// IAM's `StringLike`, for the patterns that `parse_table_statements` accepts.
fn matches_pattern(pattern: &str, partition: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(prefix) => partition.starts_with(prefix),
        None => partition == pattern,
    }
}

/// Returns the statements of the receiver's policy that grant a DynamoDB action.
fn parse_table_statements() -> Vec<Statement> {
    let template: yaml_serde::Value = yaml_serde::from_str(TEMPLATE).unwrap();
    let policies = template["Resources"]["ReceiverFunction"]["Properties"]["Policies"].as_sequence().unwrap();
    let mut statements = Vec::new();
    // The only entry without statements is the optional KMS policy.
    for statement in policies.iter().filter_map(|policy| policy["Statement"].as_sequence()).flatten() {
        let actions = parse_strings(&statement["Action"]);
        if !actions.iter().any(|action| action.starts_with("dynamodb:")) {
            continue;
        }
        let leading_keys = parse_strings(&statement["Condition"]["ForAllValues:StringLike"]["dynamodb:LeadingKeys"]);
        assert_eq!(statement["Effect"], "Allow");
        assert!(!actions.iter().any(|action| action.contains(['*', '?'])), "unsupported wildcard in {actions:?}");
        for pattern in &leading_keys {
            assert!(!pattern.trim_end_matches('*').contains(['*', '?']), "unsupported wildcard in {pattern:?}");
        }
        statements.push(Statement { actions, leading_keys });
    }
    statements
}

/// A policy element is either one string or a list of strings.
fn parse_strings(value: &yaml_serde::Value) -> Vec<String> {
    let items = value.as_sequence().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().map(|item| item.as_str().expect("the policy element is present").to_owned()).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Contention {
    None,
    /// The first put to each key conflicts with another receiver that has just written the same item.
    FirstPutConflicts,
}

struct RecordingStore {
    inner: Arc<MemoryStore>,
    contention: Contention,
    written_keys: Mutex<BTreeSet<Key>>,
    accesses: Mutex<BTreeSet<Access>>,
}

impl RecordingStore {
    fn record_access(&self, action: &'static str, partition: &str) {
        self.accesses.lock().unwrap().insert(Access { action, partition: partition.into() });
    }
}

#[async_trait]
impl Store for RecordingStore {
    fn has_partition_limits(&self) -> bool {
        true
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError> {
        self.record_access("dynamodb:GetItem", &key.partition);
        self.inner.get(key).await
    }

    async fn put(&self, item: Item, expected_version: Option<Version>) -> Result<(), StoreError> {
        self.record_access("dynamodb:PutItem", &item.key.partition);
        let is_first_put = self.written_keys.lock().unwrap().insert(item.key.clone());
        // The keys of blob chunks and pending arrivals are unique to one request.
        let is_shared = !["blob#", "arrivals#pending"].iter().any(|prefix| item.key.partition.starts_with(prefix));
        if is_first_put && is_shared && self.contention == Contention::FirstPutConflicts {
            self.inner.put(Item { version: !item.version, ..item }, expected_version).await?;
            return Err(StoreError::Conflict);
        }
        self.inner.put(item, expected_version).await
    }

    async fn delete(&self, key: &Key) -> Result<(), StoreError> {
        self.record_access("dynamodb:DeleteItem", &key.partition);
        self.inner.delete(key).await
    }

    async fn append(&self, request: AppendRequest) -> Result<AppendOutcome, StoreError> {
        self.record_access("dynamodb:UpdateItem", &request.key.partition);
        let Some(receipt_key) = request.receipt.as_ref().map(|receipt| receipt.key.clone()) else {
            return self.inner.append(request).await;
        };
        self.record_access("dynamodb:PutItem", &receipt_key.partition);
        let outcome = self.inner.append(request).await?;
        if outcome == AppendOutcome::Duplicate {
            // The adapter reads the receipt, to detect a repeat of its own transaction.
            self.record_access("dynamodb:GetItem", &receipt_key.partition);
        }
        Ok(outcome)
    }

    async fn list(&self, range: &KeyRange) -> Result<Vec<Item>, StoreError> {
        assert_eq!(range.index, Index::Primary, "the receiver's policy covers no index");
        self.record_access("dynamodb:Query", &range.partition);
        self.inner.list(range).await
    }

    async fn scan(&self, _: Option<&Key>) -> Result<Vec<Item>, StoreError> {
        panic!("the receiver's policy allows no scan");
    }

    async fn list_due(&self, _: RangeInclusive<Timestamp>, _: usize) -> Result<Vec<(Timestamp, Key)>, StoreError> {
        panic!("the receiver's policy covers no index");
    }
}

fn format_config() -> String {
    let docs = format_site("docs", "acme/docs", &format!("{CALLBACK_CONFIRMATION}\npreviews = true"));
    let fleet = format_site("fleet", "acme/fleet-*", "");
    let forge = format_source("forge", SourceKind::Gitea) + &format_site("blog", "acme/docs", "source = 'forge'");
    let remote = format_source("remote", SourceKind::Git) + &format_site("mirror", "acme/docs", "source = 'remote'");
    format!(
        "{APP_CONFIG}[inbound]\nonly_github = true\n[call]\ntoken.env = 'UNUSED'\n[router]\nrules = 'r'\n{docs}{fleet}{forge}{remote}"
    )
}

/// Runs every operation of a stand-alone receiver, and returns the store accesses that it made.
async fn record_receiver_accesses() -> BTreeSet<Access> {
    let mut accesses = BTreeSet::new();
    for contention in [Contention::None, Contention::FirstPutConflicts] {
        let fixture = Fixture::new();
        // Not `install_app`, whose webhook would use up the id `DOCS`.
        fixture.lock_state().github.installations.entry(INSTALLATION).or_default().account = "acme".into();
        for name in ["acme/docs", "acme/fleet-1"] {
            fixture.lock_state().github.create_repo(name, INSTALLATION);
        }
        fixture.add_host("forge", SourceKind::Gitea);
        fixture.lock_state().get_host_mut("forge").create_repo("acme/docs", ROOT_INSTALLATION);
        fixture.add_host("remote", SourceKind::Git);
        fixture.lock_state().get_host_mut("remote").create_repo_with_id(
            compute_repo_path_id("acme/docs"),
            "acme/docs",
            ROOT_INSTALLATION,
        );
        fixture.apply_config_with_rules(&format_config(), Some("DROP")).await;
        fixture.run_two_sweeps().await;
        fixture.advance_clock(120).await;

        let store = Arc::new(RecordingStore {
            inner: fixture.store.clone(),
            contention,
            written_keys: Mutex::default(),
            accesses: Mutex::default(),
        });
        let receiver = fixture.create_receiver_with_store(store.clone());
        send_triggers_and_callbacks(&fixture, &receiver).await;
        send_webhooks(&fixture, &receiver).await;
        request_polls(&receiver).await;
        trigger_corrupt_rollout(&fixture, &receiver).await;
        send_routed_webhooks(&fixture, &receiver).await;
        send_debounced_calls(&receiver).await;
        assert_eq!(receiver.is_github_address([192, 0, 2, 1].into()).await.unwrap(), Some(true));
        check_store_writable(receiver.records()).await.unwrap();
        if contention == Contention::None {
            // A cold start reads a file of this size from the snapshot.
            let large_file = format!("{}# {}\n", format_config(), "x".repeat(1 << 20));
            fixture.apply_config_with_rules(&large_file, Some("DROP")).await;
            fixture.create_receiver_with_store(store.clone()).get_config().await.unwrap();
        }

        accesses.append(&mut store.accesses.lock().unwrap());
    }
    accesses
}

async fn send_trigger(receiver: &Receiver, site: &str, repo: Option<&str>) -> Result<(), Error> {
    let config = receiver.get_config().await?;
    let selector = RolloutSelector { repo: repo.map(String::from), pr: None };
    receiver.trigger_site(&config, site, &selector, ChangedIds::Everything, TriggerTiming::Immediate).await
}

async fn send_triggers_and_callbacks(fixture: &Fixture, receiver: &Receiver) {
    send_trigger(receiver, "fleet", Some("acme/fleet-1")).await.unwrap();
    fixture.set_response("docs", 1, Ok(DeployOutcome::Live));
    fixture.lock_state().faults.callback_lost = 1.0;
    // The number of history entries per deploy varies, so the write that fills a history page is sometimes the
    // receiver's.
    for deploy_index in 0..20 {
        if deploy_index % 4 == 0 {
            fixture.push_and_deliver(DOCS).await;
            fixture.advance_clock(1).await;
        }
        send_trigger(receiver, "docs", None).await.unwrap();
        fixture.advance_clock(10).await;
        let payload = fixture.list_payloads().into_iter().rfind(|payload| payload.site == "docs").unwrap();
        assert!(!receiver.verify_callback_token("docs", &payload.id, "wrong").await.unwrap());
        let result = BuildResult::from_run_conclusion("success", None);
        receiver.receive_callback("docs", &payload.id, &result).await.unwrap();
        let row = fixture.list_statuses().await.into_iter().find(|row| row.site == "docs").unwrap();
        assert_eq!(row.state, SiteState::Live);
    }
}

async fn send_webhooks(fixture: &Fixture, receiver: &Receiver) {
    let config = receiver.get_config().await.unwrap();
    let installation_webhook = fixture.lock_state().github.create_webhook(WebhookEvent::Installation(INSTALLATION));
    let mut webhooks = vec![fixture.push_commit(DOCS, "main"), fixture.push_to_pull(1, &[]), installation_webhook];
    // No site has the new name, so the receiver reads the repo's record to find its sites.
    webhooks.push(fixture.edit_repo(DOCS, |repo| repo.name = "acme/renamed".into()));
    webhooks.extend([fixture.push_commit(DOCS, "main"), fixture.push_to_pull(1, &[])]);
    webhooks.push(fixture.lock_state().get_host_mut("forge").push_commit(DOCS, "main", fixture.now()));
    for webhook in webhooks {
        let source = config.sources.find_by_name(&webhook.source).unwrap().id;
        for expected in [ReceiveOutcome::Stored, ReceiveOutcome::Duplicate] {
            let id = DeliveryId { guid: &webhook.guid, hook: Some(1) };
            let content = WebhookContent::Event(webhook.event.clone());
            assert_eq!(receiver.receive_webhook(&config, source, Some(id), content, None).await.unwrap(), expected);
        }
    }
}

async fn request_polls(receiver: &Receiver) {
    let config = receiver.get_config().await.unwrap();
    let source = config.sources.find_by_name("remote").unwrap().id;
    for repo in [Some("acme/docs"), None] {
        assert_eq!(receiver.request_poll(&config, source, repo).await.unwrap(), ReceiveOutcome::Stored);
    }
}

async fn send_routed_webhooks(fixture: &Fixture, receiver: &Receiver) {
    for (guid, rules) in [("without-queue", "DROP"), ("with-queue", QUEUE_RULES)] {
        fixture.apply_config_with_rules(&format_config(), Some(rules)).await;
        // Outlasts the receiver's cache of the configuration.
        fixture.advance_clock(15).await;
        let config = receiver.get_config().await.unwrap();
        let delivery = Delivery { headers: Vec::new(), body: generate_large_body(), is_form: false };
        for expected in [ReceiveOutcome::Stored, ReceiveOutcome::Duplicate] {
            let id = DeliveryId { guid, hook: None };
            let content = WebhookContent::Ignored("no site uses this event".into());
            assert_eq!(
                receiver.receive_webhook(&config, SourceId::GITHUB, Some(id), content, Some(&delivery)).await.unwrap(),
                expected
            );
        }
    }
}

/// The second call replaces the first one's body.
async fn send_debounced_calls(receiver: &Receiver) {
    let config = receiver.get_config().await.unwrap();
    for _ in 0..2 {
        let body = Some(CallBody { content_type: None, bytes: generate_large_body().into() });
        let call = CallRequest { destination: "https://ci.example/run".into(), body, ..CallRequest::default() };
        receiver.receive_call(&config, call).await.unwrap();
    }
}

async fn trigger_corrupt_rollout(fixture: &Fixture, receiver: &Receiver) {
    // Lets the workers finish their writes to the rollout.
    fixture.advance_clock(30).await;
    fixture.corrupt_records("rollouts#1/1#docs").await;
    assert!(matches!(send_trigger(receiver, "docs", None).await, Err(Error::CorruptRecord { .. })));
}

#[tokio::test(start_paused = true)]
async fn policy_allows_every_store_operation_of_the_receiver() {
    let statements = parse_table_statements();
    let mut denied = record_receiver_accesses().await;
    denied.retain(|access| !statements.iter().any(|statement| statement.allows(access)));
    assert_eq!(denied, BTreeSet::new());
}

#[tokio::test(start_paused = true)]
async fn receiver_uses_every_key_pattern_that_its_policy_allows() {
    let accesses = record_receiver_accesses().await;
    let mut unused = Vec::new();
    for statement in parse_table_statements() {
        for pattern in &statement.leading_keys {
            let is_match =
                |access: &Access| statement.has_action(access.action) && matches_pattern(pattern, &access.partition);
            if !accesses.iter().any(is_match) {
                unused.push(format!("{pattern} for {:?}", statement.actions));
            }
        }
    }
    assert_eq!(unused, [""; 0]);
}

#[test]
fn policy_allows_the_receiver_only_to_read_the_configuration() {
    let partition = KeyRange::for_config().partition;
    let mut statements = parse_table_statements();
    statements.retain(|statement| statement.leading_keys.iter().any(|pattern| matches_pattern(pattern, &partition)));
    let actions: Vec<_> = statements.into_iter().flat_map(|statement| statement.actions).collect();
    assert_eq!(actions, ["dynamodb:GetItem", "dynamodb:Query"]);
}
