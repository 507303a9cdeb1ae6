//! Counts billable AWS usage, by AWS's rounding rules.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::time::Duration;

use headsync_compression::compress;
use headsync_model::Key;
use headsync_storage::{Inbox, Item};

use crate::simulation::quotas::Partition;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LambdaFunction {
    Receiver,
    Worker,
    Reconciler,
}

#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub read_units: f64,
    pub write_units: u64,
    pub fifo_messages: u64,
    pub standard_messages: u64,
    /// The invocation count and the total duration of each function.
    pub invocations: BTreeMap<LambdaFunction, (u64, Duration)>,
    /// The number of batches of each size.
    pub batch_sizes: BTreeMap<usize, u64>,
    /// Messages that SQS moved to a dead-letter queue.
    pub dead_lettered_messages: u64,
    /// These six are counted only while quotas are enabled.
    pub cold_starts: u64,
    pub timeouts: u64,
    pub throttled_invocations: BTreeMap<LambdaFunction, u64>,
    pub peak_concurrency: usize,
    pub parameter_reads: u64,
    pub parameter_decryptions: u64,
    pub github_requests: u64,
    /// Writes to the record of a repo, a pull request or a rollout.
    pub repo_writes: u64,
    /// Messages that name a repo or a rollout.
    pub repo_messages: u64,
    /// Deletions, except of a replaced configuration file and of temporary records such as tickets, blobs and events.
    pub deletes: u64,
    /// The number of entries read from the due index.
    pub due_entries: usize,
}

impl Usage {
    pub(super) fn record_invocation(&mut self, function: LambdaFunction, duration: Duration) {
        let (count, total) = self.invocations.entry(function).or_default();
        *count += 1;
        *total += duration;
    }
}

/// A query is billed by its total size, not per item.
pub(super) fn count_read_units(bytes: usize, is_consistent: bool) -> f64 {
    bytes.div_ceil(4096).max(1) as f64 * if is_consistent { 1.0 } else { 0.5 }
}

/// Reports the write units of replacing `old` by `new`, for the table and then for each index entry that changes.
/// A write whose condition failed has no `new`, and is billed for the item that was there.
pub(super) fn count_write_units(
    key: &Key,
    [old, new]: [Option<&SizedItem>; 2],
    in_transaction: bool,
    mut report_units: impl FnMut(Partition, u64),
) {
    let count_units = |item: Option<&SizedItem>| item.map_or(0, |item| item.bytes.div_ceil(1024) as u64);
    let largest_units = count_units(old).max(count_units(new)).max(1);
    report_units(Partition::Primary(key.partition.clone()), largest_units * if in_transaction { 2 } else { 1 });
    let Some(new_item) = new else { return };

    let old_due = old.and_then(|item| item.due_at);
    if old_due != new_item.due_at {
        let entry_count = u64::from(old_due.is_some()) + u64::from(new_item.due_at.is_some());
        report_units(Partition::for_due_entry(key), entry_count);
    }
    let old_group = old.and_then(|item| item.group_key.as_ref());
    let new_group = new_item.group_key.as_ref();
    let group_writes = if old_group == new_group {
        [(new_group, largest_units), (None, 0)]
    } else {
        [(old_group, count_units(old)), (new_group, count_units(new))]
    };
    for (group_key, units) in group_writes {
        if let Some(group_key) = group_key {
            report_units(Partition::Group(group_key.partition.clone()), units);
        }
    }
}

/// An item, and the size that DynamoDB bills it by.
pub(super) struct SizedItem {
    item: Item,
    pub bytes: usize,
}

impl SizedItem {
    /// The bytes by which real ids and names exceed the simulated ones.
    const PADDING_BYTES: usize = 30;

    /// The constants are the sizes of the attribute names and numbers in `shared/aws/src/dynamo/item.rs`.
    pub fn new(item: Item, is_compressed: bool) -> Self {
        let compressed = if is_compressed { compress(&item.body) } else { None };
        let get_key_size = |key: &Key| key.partition.len() + key.sort.len();
        let inbox_size: usize = item.inbox.events.iter().map(|event| event.len() + 1).sum();
        let attributes = [
            Some(27 + get_key_size(&item.key) + compressed.map_or(item.body.len(), |compressed| compressed.len())),
            (item.inbox != Inbox::default()).then_some(21 + inbox_size),
            item.due_at.map(|_| 25),
            item.group_key.as_ref().map(|group_key| 16 + get_key_size(group_key)),
            item.expires_at.map(|_| 16),
        ];
        Self { bytes: Self::PADDING_BYTES + attributes.into_iter().flatten().sum::<usize>(), item }
    }
}

impl Deref for SizedItem {
    type Target = Item;

    fn deref(&self) -> &Item {
        &self.item
    }
}
