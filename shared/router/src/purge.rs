//! Deletes the events of purged repos.

use headsync_model::{boxed_future, parse_form_payload};
use headsync_storage::{Error, Item};
use serde_json::Value;

use crate::delivery::Delivery;
use crate::event::{Event, has_pending_arrival, is_in_named_queue};
use crate::event_store::EventStore;

/// A repo as a webhook's body names it.
pub struct RepoReference {
    pub native_id: u64,
    pub name: String,
    /// An event does not record its source, but its headers show whether that is GitHub.
    pub is_github: bool,
}

/// The fields of GitHub's `installation` events that list repos.
const REPO_LIST_FIELDS: [&str; 3] = ["repositories", "repositories_added", "repositories_removed"];

fn list_repo_references(delivery: &Delivery) -> Vec<RepoReference> {
    let payload = if delivery.is_form { parse_form_payload(delivery.body.as_bytes()) } else { None };
    let body: Value = serde_json::from_str(payload.as_deref().unwrap_or(&delivery.body)).unwrap_or_default();
    // Gitea also sends GitHub's headers.
    let is_github = ["x-gitea-event", "x-gitlab-event"].iter().all(|name| delivery.get_header(name).is_none());
    let parse_reference = |repo: &Value| {
        let name = repo["full_name"].as_str().or(repo["path_with_namespace"].as_str())?;
        Some(RepoReference { native_id: repo["id"].as_u64()?, name: name.to_owned(), is_github })
    };
    let listed_repos = REPO_LIST_FIELDS.iter().filter_map(|field| body[field].as_array()).flatten();
    [&body["repository"], &body["project"]].into_iter().chain(listed_repos).filter_map(parse_reference).collect()
}

impl EventStore {
    /// Deletes the event in `item` if it names a purged repo, and returns whether it did. An event that also names
    /// other repos is kept until it has been processed.
    #[boxed_future]
    pub async fn purge_event(
        &self,
        item: Item,
        is_purged: &(dyn Fn(&RepoReference) -> bool + Sync),
    ) -> Result<bool, Error> {
        let records = &self.scheduler.records;
        let event = Event::from_stored(records.decode(item).await?)?;
        let Some(arrival) = &event.arrival else { return Ok(false) };
        let Some(delivery) = arrival.delivery.get(records).await? else { return Ok(false) };
        let repos = list_repo_references(&delivery);
        if !repos.iter().any(is_purged) || !(event.is_processed() || repos.iter().all(is_purged)) {
            return Ok(false);
        }
        if has_pending_arrival(&arrival.id) {
            self.order.delete_pending_arrival(&arrival.id).await?;
        }
        self.delete_event(arrival, true).await?;
        // The queue then discards the event's ticket.
        if is_in_named_queue(&arrival.id) && !event.is_processed() {
            self.notify_queue(&arrival.id.queue).await?;
        }
        Ok(true)
    }
}
