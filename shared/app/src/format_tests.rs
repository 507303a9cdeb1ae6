//! Decodes each item of the format 1 fixtures as its record type, and encodes it again.
//!
//! Records use serde defaults, so a field that is renamed or removed would load without an error.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use flate2::Decompress;
use flate2::bufread::DeflateDecoder;
use headsync_config_store::{ConfigPointer, ConfigText};
use headsync_debouncer::Debouncer;
use headsync_deployer::changeset::{DiffState, SyncPlan, TreeWalk};
use headsync_deployer::commit_status::{PendingStatuses, WriteRateLimiter};
use headsync_deployer::deployment::{History, PreviewSequenceFloor, RepoNameIndex, Rollout};
use headsync_deployer::limiter::{LimiterState, PermitTicket};
use headsync_deployer::reconciler::{Progress, Redelivery, WebhookAddresses};
use headsync_deployer::repository::{Binding, HealthSample, PullEvent, PullState, RepoEvent, RepoState};
use headsync_model::{Key, QueueMessage};
use headsync_router::{Arrival, Delivery, EffectLogEntry, Event, EventTicket, NamedQueue};
use headsync_source::Installation;
use headsync_storage::{BlobChunk, FormerKeys, Inbox, Item, Record, Stored};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::receiver::Receipt;
use crate::transfer::ExportBatch;

/// What the DynamoDB adapter compresses item bodies with.
const COMPRESSION_DICTIONARY: &[u8] = include_bytes!("../../aws/src/compression.dictionary");

type Assertion = fn(&Item);

/// Every record type of format 1, by the prefix of its key. The first match applies.
const RECORD_TYPES: [(&str, Assertion); 28] = [
    ("answers#", assert_record::<EffectLogEntry>),
    ("bindings/", assert_record::<Binding>),
    ("blob#", assert_record::<BlobChunk>),
    ("call#", assert_record::<Debouncer>),
    ("config/current", assert_record::<ConfigPointer>),
    ("config/site#", assert_record::<ConfigText>),
    ("config/text#", assert_record::<ConfigText>),
    ("delivery#", assert_record::<Receipt>),
    ("diff#", assert_record_with_blob::<DiffState, TreeWalk>),
    ("events#", assert_event),
    ("gate#", assert_record::<LimiterState>),
    ("history#", assert_record::<History>),
    ("installation#", assert_record::<Installation>),
    ("keys/", assert_record::<FormerKeys>),
    ("line#queue#", assert_record::<EventTicket>),
    ("line#", assert_record::<PermitTicket>),
    ("name#", assert_record::<RepoNameIndex>),
    ("pace#", assert_record::<WriteRateLimiter>),
    ("pull#", assert_record_with_inbox::<PullState, PullEvent>),
    ("pulse/", assert_record::<HealthSample>),
    ("queue#", assert_record::<NamedQueue>),
    ("reconciler/", assert_record::<Progress>),
    ("redelivered#", assert_record::<Redelivery>),
    ("reporter#", assert_record::<PendingStatuses>),
    ("rollouts#", assert_record_with_blob::<Rollout, SyncPlan>),
    ("sequence#", assert_record::<PreviewSequenceFloor>),
    ("sources/", assert_record::<WebhookAddresses>),
    ("watch#", assert_record_with_inbox::<RepoState, RepoEvent>),
];

/// Applies the only two differences that decoding a format 1 record may cause.
fn apply_allowed_changes(key: &Key, record: &mut Value) {
    // Sweep outcomes have this information.
    if *key == Key::for_reconciler() {
        record.as_object_mut().unwrap().remove("is_failing");
    }
    // Format 1 stores a run id as a number.
    if key.partition.starts_with("rollouts#") {
        let stray_count = record["strays"].as_array().map_or(0, Vec::len);
        let stray_pointers = (0..stray_count).map(|index| format!("/strays/{index}/run"));
        for pointer in stray_pointers.chain(["/deploy/build/run".into()]) {
            if let Some(run_id) = record.pointer_mut(&pointer).filter(|run_id| run_id.is_u64()) {
                *run_id = json!(run_id.to_string());
            }
        }
    }
}

/// Fails unless every value in `stored` is in `encoded` at the same path. `encoded` may have more fields.
fn assert_subset(stored: &Value, encoded: &Value, path: &str) {
    match (stored, encoded) {
        (Value::Object(fields), Value::Object(_)) => {
            for (name, value) in fields {
                assert_subset(value, &encoded[name], &format!("{path}.{name}"));
            }
        }
        (Value::Array(stored), Value::Array(encoded)) if stored.len() == encoded.len() => {
            for (index, value) in stored.iter().enumerate() {
                assert_subset(value, &encoded[index], &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(stored, encoded, "{path} changes when it is decoded"),
    }
}

fn assert_round_trip<T: Serialize + DeserializeOwned>(json: &str, path: &str) {
    let decoded: T = serde_json::from_str(json).unwrap_or_else(|error| panic!("{path}: {error}"));
    assert_subset(&serde_json::from_str(json).unwrap(), &serde_json::to_value(decoded).unwrap(), path);
}

fn assert_record<T: Record>(item: &Item) {
    let mut envelope: Value = serde_json::from_str(&item.body).unwrap();
    let record = Stored::<T>::decode(item.clone()).unwrap().record;
    if let Some(stored) = envelope.get_mut("record") {
        apply_allowed_changes(&item.key, stored);
        assert_subset(stored, &serde_json::to_value(record).unwrap(), &item.key.to_string());
    }
}

fn assert_record_with_inbox<T: Record, InboxEvent: Serialize + DeserializeOwned>(item: &Item) {
    assert_record::<T>(item);
    for event in &item.inbox.events {
        assert_round_trip::<InboxEvent>(event, &format!("{} inbox event", item.key));
    }
}

fn assert_record_with_blob<T: Record, Content: Serialize + DeserializeOwned>(item: &Item) {
    assert_record::<T>(item);
    if let Some((_, rest)) = item.body.split_once(r#"{"inline":""#) {
        let deflated = BASE64_STANDARD.decode(rest.split_once('"').unwrap().0).unwrap();
        let json = std::io::read_to_string(DeflateDecoder::new(&deflated[..])).unwrap();
        assert_round_trip::<Content>(&json, &format!("{} blob", item.key));
    }
}

fn assert_event(item: &Item) {
    assert_record_with_inbox::<Event, Arrival>(item);
    assert_record_with_blob::<Event, Delivery>(item);
}

/// Checks every item, and returns the key prefixes of the record types that have none.
fn verify_items(items: impl IntoIterator<Item = Item>) -> Vec<&'static str> {
    let mut absent_prefixes = BTreeMap::from(RECORD_TYPES);
    for item in items {
        let key = item.key.to_string();
        let record_type = RECORD_TYPES.iter().find(|(prefix, _)| key.starts_with(prefix));
        let (prefix, assert_item) = record_type.unwrap_or_else(|| panic!("{key} has no record type"));
        assert_item(&item);
        absent_prefixes.remove(prefix);
    }
    absent_prefixes.into_keys().collect()
}

fn decompress_body(compressed: &[u8]) -> String {
    let has_zlib_header = false;
    let mut decompress = Decompress::new(has_zlib_header);
    decompress.set_dictionary(COMPRESSION_DICTIONARY).unwrap();
    std::io::read_to_string(DeflateDecoder::new_with_decompress(compressed, decompress)).unwrap()
}

fn read_fixture(name: &str) -> String {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../infra/cli/tests/format-1");
    std::fs::read_to_string(directory.join(name)).unwrap()
}

#[test]
fn format_1_table_has_every_record_type_and_loses_no_field() {
    let decode_line = |line: &str| {
        let attributes: Value = serde_json::from_str(line).unwrap();
        let get_string = |attribute: &Value| attribute["S"].as_str().unwrap().to_owned();
        let body = match attributes["body"]["B"].as_str() {
            Some(base64) => decompress_body(&BASE64_STANDARD.decode(base64).unwrap()),
            None => get_string(&attributes["body"]),
        };
        let events = attributes["notes"]["L"].as_array().into_iter().flatten().map(get_string).collect();
        let key = Key::new(get_string(&attributes["pk"]), get_string(&attributes["sk"]));
        let inbox = Inbox { generation: 0, events };
        Item { key, body, inbox, version: 0, due_at: None, group_key: None, expires_at: None }
    };
    assert_eq!(verify_items(read_fixture("stack/items.jsonl").lines().map(decode_line)), [""; 0]);
}

#[test]
fn format_1_export_has_every_exported_record_type_and_loses_no_field() {
    let export = read_fixture("server/export.jsonl");
    let items = export.lines().flat_map(|line| serde_json::from_str::<ExportBatch>(line).unwrap().items);
    assert_eq!(verify_items(items), ["config/current", "config/text#", "keys/", "reconciler/"]);
}

#[test]
fn format_1_messages_cover_every_task_and_lose_no_field() {
    let mut task_names = BTreeSet::new();
    for body in read_fixture("stack/messages.jsonl").lines() {
        assert_round_trip::<QueueMessage>(body, "message");
        task_names.insert(serde_json::from_str::<Value>(body).unwrap()["task"].as_str().unwrap().to_owned());
    }
    let expected_names = "admit bind drain drive fire inventory observe pull reconcile report route sweep";
    assert_eq!(Vec::from_iter(task_names).join(" "), expected_names);
}
