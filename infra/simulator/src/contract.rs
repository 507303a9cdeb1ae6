//! The store contract. The same checks run against SQLite, DynamoDB and the simulated store.
//!
//! Each check uses only partitions that start with `partition_prefix`, so that runs can share a table.

use std::time::Duration;

use futures::future::join_all;
use headsync_model::{Index, Key, KeyRange, StoreError};
use headsync_storage::{AppendOutcome, AppendRequest, Inbox, Item, Store};
use jiff::Timestamp;

/// # Panics
/// If the store breaks the contract.
pub async fn verify_store(store: &dyn Store, partition_prefix: &str) {
    let checks = ContractChecks { store, partition_prefix };
    for result in [
        checks.check_item_round_trip().await,
        checks.check_put_requires_current_version().await,
        checks.check_one_concurrent_put_succeeds().await,
        checks.check_append_creates_item_and_preserves_body().await,
        checks.check_duplicate_append_is_ignored().await,
        checks.check_concurrent_appends_are_all_stored().await,
        checks.check_inbox_is_bounded().await,
        checks.check_list_order_and_bounds().await,
        checks.check_indexes_track_item().await,
        checks.check_scan_returns_each_item_once().await,
    ] {
        result.expect("the store is available");
    }
}

struct ContractChecks<'a> {
    store: &'a dyn Store,
    partition_prefix: &'a str,
}

type CheckResult = Result<(), StoreError>;

/// Far in the future, so that no real worker treats these items as overdue.
fn get_test_time(second: i64) -> Timestamp {
    Timestamp::constant(100_000_000_000 + second, 0)
}

impl ContractChecks<'_> {
    async fn check_scan_returns_each_item_once(&self) -> CheckResult {
        let build_large_item = |sort| Item { body: " ".repeat(300_000), ..self.build_item("scanned", sort) };
        let items = ["a", "b", "c", "d", "e", "f"].map(build_large_item);
        for item in &items {
            self.store.put(item.clone(), None).await?;
        }
        let mut scanned = Vec::new();
        let mut page = self.store.scan(None).await?;
        while let Some(last) = page.last().map(|item| item.key.clone()) {
            assert!(
                page.iter().map(|item| item.body.len()).sum::<usize>() < 1_500_000,
                "a page is bounded by its uncompressed size"
            );
            scanned.extend(page.into_iter().filter(|item| item.key.partition == items[0].key.partition));
            page = self.store.scan(Some(&last)).await?;
        }
        assert!(scanned == items);
        for item in &items {
            self.store.delete(&item.key).await?;
        }
        Ok(())
    }

    fn build_item(&self, partition: &str, sort: &str) -> Item {
        let key = Key::new(format!("{}{partition}", self.partition_prefix), sort);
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

    fn build_append(&self, partition: &str, event: &str, guid: Option<&str>) -> AppendRequest {
        let Item { key, version, .. } = self.build_item(partition, "-");
        let receipt = guid.map(|guid| self.build_item(&format!("{partition}-receipt"), guid));
        AppendRequest {
            key,
            version,
            event: event.into(),
            initial_body: "first".into(),
            due_at: get_test_time(1),
            receipt,
        }
    }

    async fn read_item(&self, partition: &str) -> Result<Item, StoreError> {
        Ok(self.store.get(&self.build_item(partition, "-").key).await?.expect("the item was written"))
    }

    async fn check_item_round_trip(&self) -> CheckResult {
        let item = Item {
            version: i64::MIN,
            body: "\"ünïcödé 🚀 \\n\"".repeat(5000),
            inbox: Inbox { generation: 7, events: vec!["a".into(), "b".into()] },
            due_at: Some(get_test_time(0) + Duration::from_millis(123)),
            group_key: Some(self.build_item("whole-group", "x").key),
            expires_at: Some(get_test_time(9)),
            ..self.build_item("whole", "-")
        };
        assert_eq!(self.store.get(&item.key).await?, None);
        self.store.put(item.clone(), None).await?;
        assert_eq!(self.read_item("whole").await?, item);
        self.store.delete(&item.key).await?;
        assert_eq!(self.store.get(&item.key).await?, None);
        self.store.delete(&item.key).await
    }

    async fn check_put_requires_current_version(&self) -> CheckResult {
        let first = self.build_item("cas", "-");
        let second = self.build_item("cas", "-");
        assert_eq!(self.store.put(first.clone(), Some(1)).await, Err(StoreError::Conflict));
        self.store.put(first.clone(), None).await?;
        assert_eq!(self.store.put(second.clone(), None).await, Err(StoreError::Conflict));
        self.store.put(second.clone(), Some(first.version)).await?;
        assert_eq!(self.store.put(self.build_item("cas", "-"), Some(first.version)).await, Err(StoreError::Conflict));
        assert_eq!(self.read_item("cas").await?, second);
        Ok(())
    }

    async fn check_one_concurrent_put_succeeds(&self) -> CheckResult {
        let results = join_all((0..8).map(|_| self.store.put(self.build_item("race", "-"), None))).await;
        assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 1);
        assert_eq!(results.iter().filter(|result| **result == Err(StoreError::Conflict)).count(), 7);
        Ok(())
    }

    async fn check_append_creates_item_and_preserves_body(&self) -> CheckResult {
        self.store.append(self.build_append("post", "a", None)).await?;
        let created = self.read_item("post").await?;
        assert_eq!(created.body.as_str(), "first");
        assert_eq!(created.due_at, Some(get_test_time(1)));

        let group_key = Some(self.build_item("post-group", "x").key);
        let updated = Item {
            body: "kept".into(),
            due_at: Some(get_test_time(5)),
            group_key,
            inbox: created.inbox,
            ..self.build_item("post", "-")
        };
        self.store.put(updated.clone(), Some(created.version)).await?;
        let append = self.build_append("post", "b", Some("guid"));
        self.store.append(append.clone()).await?;
        let inbox = Inbox { generation: 2, events: vec!["a".into(), "b".into()] };
        assert_eq!(self.read_item("post").await?, Item { version: append.version, inbox, ..updated.clone() });
        // The generation check: a worker that has not read the appended event cannot write.
        assert_eq!(
            self.store.put(self.build_item("post", "-"), Some(updated.version)).await,
            Err(StoreError::Conflict)
        );
        Ok(())
    }

    async fn check_duplicate_append_is_ignored(&self) -> CheckResult {
        assert_eq!(self.store.append(self.build_append("dup", "a", Some("guid"))).await?, AppendOutcome::Appended);
        let before = self.read_item("dup").await?;
        assert_eq!(self.store.append(self.build_append("dup", "b", Some("guid"))).await?, AppendOutcome::Duplicate);
        assert_eq!(self.read_item("dup").await?, before);
        Ok(())
    }

    async fn check_concurrent_appends_are_all_stored(&self) -> CheckResult {
        let appends =
            (0..12).map(|index| self.store.append(self.build_append("many", "note", Some(&(index / 2).to_string()))));
        let outcomes = join_all(appends).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        assert_eq!(outcomes.iter().filter(|outcome| **outcome == AppendOutcome::Appended).count(), 6);
        assert_eq!(self.read_item("many").await?.inbox, Inbox { generation: 6, events: vec!["note".into(); 6] });
        Ok(())
    }

    async fn check_inbox_is_bounded(&self) -> CheckResult {
        let count = 2 * Inbox::CAPACITY + 2;
        for index in 1..=count {
            // Overflows once with a receipt and once without.
            self.store
                .append(self.build_append(
                    "full",
                    &index.to_string(),
                    (index < 20).then(|| index.to_string()).as_deref(),
                ))
                .await?;
        }
        assert_eq!(
            self.read_item("full").await?.inbox,
            Inbox { generation: count as u64, events: vec![(count - 1).to_string(), count.to_string()] }
        );
        Ok(())
    }

    async fn check_list_order_and_bounds(&self) -> CheckResult {
        // Large enough that DynamoDB paginates the result.
        for sort in ["2#b", "1#b", "1#", "1#a", "10#a"] {
            self.store.put(Item { body: "x".repeat(300_000), ..self.build_item("list", sort) }, None).await?;
        }
        self.store.put(self.build_item("list-other", "1#c"), None).await?;
        let all = KeyRange::new(Index::Primary, self.build_item("list", "-").key.partition);
        let list_sort_keys = async |range: KeyRange| {
            Ok(self.store.list(&range).await?.into_iter().map(|item| item.key.sort).collect::<Vec<_>>())
        };
        assert_eq!(list_sort_keys(all.clone()).await?, ["1#", "1#a", "1#b", "10#a", "2#b"]);
        assert_eq!(list_sort_keys(all.clone().with_prefix("1#")).await?, ["1#", "1#a", "1#b"]);
        assert_eq!(list_sort_keys(all.with_start_after("1#").with_limit(3)).await?, ["1#a", "1#b", "10#a"]);
        Ok(())
    }

    async fn check_indexes_track_item(&self) -> CheckResult {
        let group_key = |sort| Some(self.build_item("index-group", sort).key);
        let late =
            Item { due_at: Some(get_test_time(-10)), group_key: group_key("a"), ..self.build_item("index-1", "-") };
        let early =
            Item { due_at: Some(get_test_time(-20)), group_key: group_key("b"), ..self.build_item("index-2", "-") };
        for item in [&late, &early] {
            self.store.put(item.clone(), None).await?;
        }
        let members = KeyRange::new(Index::Group, self.build_item("index-group", "-").key.partition);
        let list_due = async |from, until| {
            let entries = self
                .store
                .list_due(get_test_time(from)..=get_test_time(until), 1000)
                .await?
                .into_iter()
                .filter(|(_, key)| key.partition.starts_with(self.partition_prefix));
            Ok(entries.collect::<Vec<_>>())
        };
        assert_eq!(self.store.list(&members).await?, [late.clone(), early.clone()]);
        assert_eq!(
            list_due(-20, -10).await?,
            [(get_test_time(-20), early.key.clone()), (get_test_time(-10), late.key.clone())]
        );
        assert_eq!(list_due(-30, -11).await?, [(get_test_time(-20), early.key.clone())]);
        assert_eq!(list_due(-19, -10).await?, [(get_test_time(-10), late.key.clone())]);
        assert_eq!(self.store.list_due(Timestamp::MIN..=Timestamp::MAX, 1).await?.len(), 1);

        self.store.put(self.build_item("index-2", "-"), Some(early.version)).await?;
        assert_eq!(list_due(-20, -10).await?, [(get_test_time(-10), late.key.clone())]);
        assert_eq!(self.store.list(&members).await?, [late]);
        Ok(())
    }
}
