//! Store items as DynamoDB attributes. `template.yaml` declares the keys and indexes.

use std::str::FromStr;

use headsync_compression::{compress, decompress};
use headsync_model::{Key, StoreError};
use headsync_storage::{Inbox, Item};
use jiff::Timestamp;

use super::attribute::{
    AttributeValue, Attributes, build_attributes, encode_bytes, encode_number, encode_text, encode_text_list,
};

/// A partition takes 1,000 writes a second, and every push enters and leaves the due index.
pub(super) const DUE_SHARD_COUNT: u32 = 8;

pub(super) fn compute_due_shard(key: &Key) -> AttributeValue {
    encode_number(key.partition.bytes().chain(key.sort.bytes()).map(u32::from).sum::<u32>() % DUE_SHARD_COUNT)
}

pub(super) fn encode_key(key: &Key) -> Attributes {
    build_attributes([("pk", encode_text(&key.partition)), ("sk", encode_text(&key.sort))])
}

pub(super) fn encode_item(Item { key, version, body, inbox, due_at, group_key, expires_at }: Item) -> Attributes {
    let mut item = encode_key(&key);
    let body = compress(&body).map_or_else(|| encode_text(body), |compressed| encode_bytes(&compressed));
    item.extend(build_attributes([("write_id", encode_number(version)), ("body", body)]));
    if inbox != Inbox::default() {
        item.extend(build_attributes([
            ("generation", encode_number(inbox.generation)),
            ("notes", encode_text_list(inbox.events)),
        ]));
    }
    if let Some(due_at) = due_at {
        item.extend(build_attributes([
            ("due_shard", compute_due_shard(&key)),
            ("due_at", encode_number(due_at.as_millisecond())),
        ]));
    }
    if let Some(group_key) = group_key {
        item.extend(build_attributes([
            ("group_pk", encode_text(group_key.partition)),
            ("group_sk", encode_text(group_key.sort)),
        ]));
    }
    if let Some(expires_at) = expires_at {
        item.insert("expires_at".into(), encode_number(expires_at.as_second()));
    }
    item
}

pub(super) fn decode_item(mut item: Attributes) -> Result<Item, StoreError> {
    let events = item.remove("notes").and_then(|notes| notes.list).unwrap_or_default();
    let events = events.into_iter().filter_map(|event| event.text).collect();
    let body = item.remove("body").unwrap_or_default();
    let body = body.decode_bytes().map_or(body.text, |compressed| decompress(&compressed).ok());
    Ok(Item {
        key: take_key(&mut item, "pk", "sk").ok_or_else(create_foreign_item_error)?,
        version: read_number(&item, "write_id").ok_or_else(create_foreign_item_error)?,
        // The record store reports an empty body as one corrupt record, where an error would fail a whole listing.
        body: body.unwrap_or_default(),
        inbox: Inbox { generation: read_number(&item, "generation").unwrap_or(0), events },
        due_at: read_due_time(&item),
        group_key: take_key(&mut item, "group_pk", "group_sk"),
        expires_at: read_number(&item, "expires_at").and_then(|seconds| Timestamp::from_second(seconds).ok()),
    })
}

/// An entry of the due index, which holds only keys.
pub(super) fn decode_due_entry(mut entry: Attributes) -> Result<(Timestamp, Key), StoreError> {
    read_due_time(&entry).zip(take_key(&mut entry, "pk", "sk")).ok_or_else(create_foreign_item_error)
}

fn read_number<T: FromStr>(item: &Attributes, name: &str) -> Option<T> {
    item.get(name)?.number.as_ref()?.parse().ok()
}

fn read_due_time(item: &Attributes) -> Option<Timestamp> {
    Timestamp::from_millisecond(read_number(item, "due_at")?).ok()
}

fn take_key(item: &mut Attributes, partition: &str, sort: &str) -> Option<Key> {
    Some(Key { partition: item.remove(partition)?.text?, sort: item.remove(sort)?.text? })
}

fn create_foreign_item_error() -> StoreError {
    StoreError::Unavailable("the table holds an item that headsync did not write".into())
}
