//! DynamoDB: an in-memory table whose indexes can lag and whose writes can be misreported.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Bound, RangeInclusive};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use headsync_config_store::is_config_file_key;
use headsync_model::{Index, Key, KeyRange, StoreError};
use headsync_storage::{AppendOutcome, AppendRequest, Inbox, Item, Store, Version, take_scan_page};
use jiff::Timestamp;
use tokio::time::sleep;

use crate::simulation::environment::Environment;
use crate::simulation::faults::DisabledSafeguard;
use crate::simulation::quotas::{Access, DUE_SHARD_COUNT, Partition, Resource};
use crate::simulation::usage::{SizedItem, count_read_units, count_write_units};

/// The rate at which a query's results are transferred and parsed.
const BYTES_PER_MILLISECOND: usize = 10_000;

const DUE_ENTRY_BYTES: usize = 80;

pub struct MemoryStore {
    environment: Environment,
    table: Mutex<Table>,
}

type Row = Arc<SizedItem>;

/// A write that the indexes do not show yet.
struct UnindexedChange {
    written_at: Timestamp,
    old: Option<Row>,
    new: Option<Row>,
}

#[derive(Default)]
struct Table {
    items: BTreeMap<Key, Row>,
    by_group: BTreeMap<Key, Row>,
    by_due: BTreeSet<(Timestamp, Key)>,
    /// Oldest first.
    unindexed_changes: VecDeque<UnindexedChange>,
    /// For [`DisabledSafeguard::GenerationCheck`]: each item's version before any event was appended to it.
    last_put_versions: BTreeMap<Key, Version>,
}

/// Billed bytes, including index entries.
#[derive(Clone, Copy, Debug)]
pub struct StoredBytes {
    pub permanent: usize,
    pub expiring: usize,
}

impl Table {
    fn update_indexes(&mut self, until: Timestamp) {
        while let Some(UnindexedChange { old, new, .. }) =
            self.unindexed_changes.pop_front_if(|change| change.written_at <= until)
        {
            if let Some(old) = old {
                if let Some(group_key) = &old.group_key {
                    self.by_group.remove(group_key);
                }
                if let Some(due_at) = old.due_at {
                    self.by_due.remove(&(due_at, old.key.clone()));
                }
            }
            if let Some(new) = new {
                self.by_due.extend(new.due_at.map(|due_at| (due_at, new.key.clone())));
                self.by_group.extend(new.group_key.clone().map(|group_key| (group_key, new)));
            }
        }
    }
}

impl MemoryStore {
    pub fn new(environment: Environment) -> Self {
        Self { environment, table: Mutex::default() }
    }

    pub fn has_partition(&self, partition: &str) -> bool {
        let table = self.lock_table();
        table.items.range(Key::new(partition, "")..).next().is_some_and(|(key, _)| key.partition == partition)
    }

    /// The body of each item whose partition starts with `prefix`.
    pub fn list_bodies(&self, prefix: &str) -> Vec<String> {
        let table = self.lock_table();
        let rows = table.items.iter().filter(|(key, _)| key.partition.starts_with(prefix));
        rows.map(|(_, row)| row.body.clone()).collect()
    }

    /// The number of items whose partition starts with `prefix`.
    pub fn count_items(&self, prefix: &str) -> usize {
        let table = self.lock_table();
        table.items.range(Key::new(prefix, "")..).take_while(|(key, _)| key.partition.starts_with(prefix)).count()
    }

    pub fn measure_size(&self) -> StoredBytes {
        let table = self.lock_table();
        // DynamoDB adds 100 bytes to each item and to each entry of an index.
        let get_billed_size = |item: &Row| (item.bytes + 100) * if item.group_key.is_some() { 2 } else { 1 };
        let sum_sizes = |is_expiring: bool| {
            table.items.values().filter(|item| item.expires_at.is_some() == is_expiring).map(get_billed_size).sum()
        };
        StoredBytes { permanent: sum_sizes(false), expiring: sum_sizes(true) }
    }

    pub fn take_snapshot(&self) -> Vec<Item> {
        self.lock_table().items.values().map(|row| Item::clone(row)).collect()
    }

    /// Replaces all selected items by those of `snapshot`, at once.
    pub fn load_snapshot(&self, snapshot: &[Item], is_selected: impl Fn(&Item) -> bool) {
        let current = self.take_snapshot();
        let table = &mut *self.lock_table();
        for item in current.iter().filter(|item| is_selected(item)) {
            self.replace_item(table, &item.key, None, false);
        }
        for item in snapshot.iter().filter(|item| is_selected(item)) {
            self.replace_item(table, &item.key, Some(item.clone()), false);
        }
    }

    /// Removes the field `name` from every record, by renaming it to a name that nothing reads.
    pub fn remove_field(&self, name: &str) {
        let mut items = self.take_snapshot();
        for item in &mut items {
            item.body = item.body.replace(&format!("\"{name}\":"), &format!("\"lost_{name}\":"));
        }
        self.load_snapshot(&items, |_| true);
    }

    fn lock_table(&self) -> MutexGuard<'_, Table> {
        let indexed_until = self.environment.now() - self.environment.lock_state().faults.index_lag;
        let mut table = self.table.lock().unwrap_or_else(PoisonError::into_inner);
        table.update_indexes(indexed_until);
        table
    }

    fn replace_item(&self, table: &mut Table, key: &Key, new: Option<Item>, in_transaction: bool) {
        let new = new.map(|item| Arc::new(SizedItem::new(item, self.environment.lock_state().counts_compressed_size)));
        let old = match &new {
            Some(item) => table.items.insert(key.clone(), item.clone()),
            None => table.items.remove(key),
        };
        self.record_write(key, [old.as_deref(), new.as_deref()], in_transaction);
        let is_repo_record = ["watch#", "rollouts#", "pull#"].iter().any(|prefix| key.partition.starts_with(prefix));
        self.environment.lock_state().usage.repo_writes += u64::from(is_repo_record && new.is_some());
        table.unindexed_changes.push_back(UnindexedChange { written_at: self.environment.now(), old, new });
    }

    fn record_write(&self, key: &Key, items: [Option<&SizedItem>; 2], in_transaction: bool) {
        count_write_units(key, items, in_transaction, |partition, units| {
            self.environment.lock_state().usage.write_units += units;
            self.consume_units(Access::Write, partition, units as f64);
        });
    }

    fn record_read(&self, partition: Partition, bytes: usize) {
        let units = count_read_units(bytes, matches!(partition, Partition::Primary(_)));
        self.environment.lock_state().usage.read_units += units;
        self.consume_units(Access::Read, partition, units);
    }

    fn consume_units(&self, access: Access, partition: Partition, units: f64) {
        self.environment.update_limiter(|limiter| {
            limiter.consume_units(Resource::Partition(access, partition), units);
            limiter.consume_units(Resource::Table(access), units);
        });
    }

    fn check_capacity(&self, access: Access, partitions: Vec<Partition>) -> Result<(), StoreError> {
        let result = self.environment.update_limiter(|limiter| {
            let resources = partitions.into_iter().map(|partition| Resource::Partition(access, partition));
            let resources: Vec<_> = resources.chain([Resource::Table(access)]).collect();
            limiter.check_capacity(&resources, self.environment.now().as_second())
        });
        result.unwrap_or(Ok(())).map_err(StoreError::Throttled)
    }

    /// The operation is throttled if one of `partitions` has no capacity, because an index also throttles the writes
    /// to its table.
    async fn run_operation<T>(
        &self,
        access: Access,
        partitions: Vec<Partition>,
        operation: impl FnOnce(&mut Table) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let environment = &self.environment;
        let is_in_invocation = self.environment.get_current_function().is_some();
        environment.maybe_crash().await;
        environment.maybe_stall().await;
        sleep(environment.draw_millis(4..12)).await;
        if is_in_invocation && environment.draw_fault(|faults| faults.store_throttled) {
            return Err(StoreError::Unavailable("throttled".into()));
        }
        self.check_capacity(access, partitions)?;
        let result = operation(&mut self.lock_table());
        environment.maybe_stall().await;
        environment.maybe_crash().await;
        if is_in_invocation && access == Access::Write && environment.draw_fault(|faults| faults.write_misreported) {
            return Err(if environment.lock_state().rng.bool() {
                StoreError::Conflict
            } else {
                StoreError::Unavailable("500".into())
            });
        }
        result
    }

    fn is_disabled(&self, safeguard: DisabledSafeguard) -> bool {
        self.environment.lock_state().disabled_safeguard == Some(safeguard)
    }
}

#[async_trait]
impl Store for MemoryStore {
    fn has_partition_limits(&self) -> bool {
        true
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError> {
        let partition = Partition::Primary(key.partition.clone());
        let row = self.run_operation(Access::Read, vec![partition.clone()], |table| Ok(table.items.get(key).cloned()));
        let row = row.await?;
        self.record_read(partition, row.as_ref().map_or(0, |row| row.bytes));
        let mut item = row.as_ref().map(clone_item);
        if self.is_disabled(DisabledSafeguard::Lease)
            && self.environment.lock_state().rng.u32(..3) == 0
            && let Some(item) = &mut item
        {
            expire_lease(item);
        }
        Ok(item)
    }

    async fn put(&self, mut item: Item, expected: Option<Version>) -> Result<(), StoreError> {
        let mut partitions = vec![Partition::Primary(item.key.partition.clone())];
        partitions.extend(item.due_at.map(|_| Partition::for_due_entry(&item.key)));
        partitions.extend(item.group_key.as_ref().map(|key| Partition::Group(key.partition.clone())));
        let put = |table: &mut Table| {
            let current = table.items.get(&item.key).map(Arc::as_ref);
            let skips_version_check = self.is_disabled(DisabledSafeguard::GenerationCheck)
                && item.inbox.generation > 0
                && table.last_put_versions.get(&item.key) != Some(&current.map_or(0, |item| item.version));
            if current.map(|item| item.version) != expected && !skips_version_check {
                self.record_write(&item.key, [current, None], false);
                return Err(StoreError::Conflict);
            }
            if skips_version_check {
                item.inbox.generation = current.map_or(0, |current| current.inbox.generation);
            }
            if self.is_disabled(DisabledSafeguard::GenerationCheck) {
                table.last_put_versions.insert(item.key.clone(), item.version);
            }
            self.replace_item(table, &item.key.clone(), Some(item), false);
            Ok(())
        };
        self.run_operation(Access::Write, partitions, put).await
    }

    async fn delete(&self, key: &Key) -> Result<(), StoreError> {
        let delete = |table: &mut Table| {
            let temporary_prefixes = ["line#", "events#", "answers#", "arrivals#", "blob#"];
            let is_temporary = temporary_prefixes.iter().any(|prefix| key.partition.starts_with(prefix));
            self.environment.lock_state().usage.deletes += u64::from(!is_temporary && !is_config_file_key(key));
            self.replace_item(table, key, None, false);
            Ok(())
        };
        self.run_operation(Access::Write, vec![Partition::Primary(key.partition.clone())], delete).await
    }

    async fn append(
        &self,
        AppendRequest { key, version, event, initial_body, due_at, receipt }: AppendRequest,
    ) -> Result<AppendOutcome, StoreError> {
        let partitions = vec![Partition::Primary(key.partition.clone()), Partition::for_due_entry(&key)];
        let append = |table: &mut Table| {
            let in_transaction = receipt.is_some();
            if let Some(receipt) = receipt {
                if table.items.contains_key(&receipt.key) {
                    self.environment.lock_state().usage.write_units += 4;
                    return Ok(AppendOutcome::Duplicate);
                }
                self.replace_item(table, &receipt.key.clone(), Some(receipt), true);
            }
            let create_item = || Item {
                key: key.clone(),
                version,
                body: initial_body,
                inbox: Inbox::default(),
                due_at: None,
                group_key: None,
                expires_at: None,
            };
            let mut item = table.items.get(&key).map_or_else(create_item, clone_item);
            item.version = version;
            item.due_at = item.due_at.or(Some(due_at));
            item.inbox.push(event);
            self.replace_item(table, &key, Some(item), in_transaction);
            Ok(AppendOutcome::Appended)
        };
        self.run_operation(Access::Write, partitions, append).await
    }

    async fn list(&self, range: &KeyRange) -> Result<Vec<Item>, StoreError> {
        let list = |table: &mut Table| {
            let index = if range.index == Index::Primary { &table.items } else { &table.by_group };
            let keys = Key::new(&range.partition, &range.first)..=Key::new(&range.partition, &range.last);
            Ok(index.range(keys).take(range.limit).map(|(_, item)| item.clone()).collect::<Vec<_>>())
        };
        let partition = match range.index {
            Index::Primary => Partition::Primary(range.partition.clone()),
            Index::Group => Partition::Group(range.partition.clone()),
        };
        let items = self.run_operation(Access::Read, vec![partition.clone()], list).await?;
        let bytes = items.iter().map(|row| row.bytes).sum();
        self.record_read(partition, bytes);
        sleep(Duration::from_millis((bytes / BYTES_PER_MILLISECOND) as u64)).await;
        Ok(items.iter().map(clone_item).collect())
    }

    async fn scan(&self, after: Option<&Key>) -> Result<Vec<Item>, StoreError> {
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        self.run_operation(Access::Read, Vec::new(), |table| {
            take_scan_page(table.items.range((start, Bound::Unbounded)).map(|(_, row)| Ok(clone_item(row))))
        })
        .await
    }

    async fn list_due(
        &self,
        times: RangeInclusive<Timestamp>,
        limit: usize,
    ) -> Result<Vec<(Timestamp, Key)>, StoreError> {
        let limit = if self.is_disabled(DisabledSafeguard::DueIndex) { 0 } else { limit };
        let query = |table: &mut Table| {
            let entries = table.by_due.range((*times.start(), Key::new("", ""))..);
            Ok(entries.take_while(|(at, _)| times.contains(at)).take(limit).cloned().collect::<Vec<_>>())
        };
        let shards = (0..DUE_SHARD_COUNT).map(Partition::Due);
        let entries = self.run_operation(Access::Read, shards.clone().collect(), query).await?;
        self.environment.lock_state().usage.due_entries += entries.len();
        for shard in shards {
            self.record_read(shard, entries.len() * DUE_ENTRY_BYTES / DUE_SHARD_COUNT as usize);
        }
        Ok(entries)
    }
}

fn clone_item(row: &Row) -> Item {
    Item::clone(row)
}

fn expire_lease(item: &mut Item) {
    let Ok(mut body) = serde_json::from_str::<serde_json::Value>(&item.body) else { return };
    if let Some(until) = body.pointer_mut("/record/deploy/attempts/phase/calling/until") {
        *until = Timestamp::UNIX_EPOCH.to_string().into();
        item.body = body.to_string();
    }
}
