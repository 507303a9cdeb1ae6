//! Decodes the items of the dead-letter index.

use headsync_config_store::ActiveConfig;
use headsync_debouncer::Debouncer;
use headsync_deployer::deployment::Rollout;
use headsync_deployer::repository::RepoState;
use headsync_model::{Key, KeyRange, RolloutId, Task};
use headsync_notifier::Delivery;
use headsync_router::Event;
use headsync_storage::{Corruption, Error, Item, Pages, RecordStore, Stored};

use super::letter::DeadLetter;
use crate::page::PAGE_SIZE;

pub(crate) async fn count_dead_letters(records: &RecordStore, config: &ActiveConfig) -> Result<usize, Error> {
    let mut letter_count = 0;
    let mut pages = Pages::new(KeyRange::for_dead_letters());
    while let Some(items) = pages.read_next(records, PAGE_SIZE).await? {
        for item in items {
            letter_count += usize::from(decode_letter(records, config, item).await?.is_some());
        }
    }
    Ok(letter_count)
}

/// Skips the letters of removed sites and subscriptions. A corrupt item is skipped too, and gets a letter of its own.
pub(super) async fn decode_letter(
    records: &RecordStore,
    config: &ActiveConfig,
    item: Item,
) -> Result<Option<DeadLetter>, Error> {
    if KeyRange::for_corruptions().has_same_partition(&item.key) {
        let Stored { key, record, .. } = Stored::<Option<Corruption>>::decode(item)?;
        let Some(corruption) = record else { return Ok(None) };
        let repo_name = find_repo_name(records, &corruption.key).await?;
        return Ok(Some(DeadLetter::for_corruption(key.sort, corruption, repo_name)));
    }
    Ok(match item.key.decode_task() {
        Some(Task::SendCall { .. }) => {
            records.decode_or_skip::<Debouncer>(item).await?.and_then(|stored| DeadLetter::for_call(&stored.record))
        }
        Some(Task::RouteEvent(_)) => {
            records.decode_or_skip::<Event>(item).await?.and_then(|stored| DeadLetter::for_event(&stored.record))
        }
        Some(Task::SendNotification(id)) => {
            let is_configured = config.notifications.iter().any(|notification| notification.name == id.subscription);
            let stored = records.decode_or_skip::<Delivery>(item).await?.filter(|_| is_configured);
            stored.and_then(|stored| DeadLetter::for_notification(&id, &stored.record))
        }
        _ => match records.decode_or_skip::<Rollout>(item).await? {
            Some(Stored { record, .. }) if record.get_site(config).is_some() => {
                record.get_dead_letter().map(|deploy| DeadLetter::for_deploy(deploy, record.get_repo_name()))
            }
            _ => None,
        },
    })
}

/// The name of the repo that the record at `key` belongs to, unless the repo's own record is unreadable.
async fn find_repo_name(records: &RecordStore, key: &Key) -> Result<Option<String>, Error> {
    let Some(
        Task::AdvanceRollout(RolloutId { repo, .. })
        | Task::PublishStatus(RolloutId { repo, .. })
        | Task::PollPullRequest { repo, .. },
    ) = key.decode_task()
    else {
        return Ok(None);
    };
    let stored = records.load_if_readable::<RepoState>(&Key::for_repo(repo)).await?;
    Ok(stored.and_then(|stored| Some(stored.record.get_repo()?.name.clone())))
}
