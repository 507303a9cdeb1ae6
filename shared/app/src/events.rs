//! Lists, shows and replays the router's stored events.

use std::sync::Arc;

use headsync_model::{EventId, boxed_future};
use headsync_router::{Delivery, EventDetails, EventQueries, EventStatus, QueueStatus, ReplayResult};
use headsync_storage::Error;
use headsync_targets::RuleSecrets;

use crate::excerpt::{Excerpt, MAX_BODY_BYTES, mask_headers};
use crate::page::{Cursor, Page};
use crate::page_budget::PageBudget;

pub struct Events {
    pub(crate) queries: EventQueries,
    pub(crate) secrets: Arc<dyn RuleSecrets>,
}

impl Events {
    /// The size of the rules bounds the number of queues, so they fit in one page.
    #[boxed_future]
    pub async fn list_queues(&self) -> Result<Page<QueueStatus>, Error> {
        Ok(Page { items: self.queries.list_queues().await?, next: None })
    }

    /// Returns up to `limit` events, newest first.
    #[boxed_future]
    pub async fn list_events(
        &self,
        queue: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<EventStatus>, Error> {
        let (mut items, mut last_sort_key) =
            self.queries.list_events(queue, &Cursor::parse(after)?.sort_key, limit).await?;
        let mut budget = PageBudget::default();
        if let Some(index) = items.iter().position(|event| !budget.try_add(event)) {
            items.truncate(index);
            last_sort_key = items.last().and_then(|last| EventId::parse(&last.id)).map(|id| id.to_sort_key());
        }
        Ok(Page { items, next: last_sort_key.map(|sort_key| Cursor::new(0, sort_key).encode()) })
    }

    /// The webhook has its secrets masked, and its body is truncated to `MAX_BODY_BYTES`.
    #[boxed_future]
    pub async fn get_event(&self, id: &str) -> Result<EventDetails, Error> {
        let details = self.queries.get_event(id).await?;
        let body = Excerpt::new(&details.webhook.body, MAX_BODY_BYTES, &*self.secrets);
        let headers = mask_headers(&details.webhook.headers, &*self.secrets);
        let webhook = Delivery { headers, body: body.text, is_form: details.webhook.is_form };
        Ok(EventDetails { webhook, is_truncated: body.is_truncated, ..details })
    }

    /// Stores the event's webhook as a new event of its queue.
    #[boxed_future]
    pub async fn replay_event(&self, id: &str) -> Result<ReplayResult, Error> {
        self.queries.replay_event(id, false).await
    }

    /// Evaluates the current rules on the event's webhook, and sends nothing.
    #[boxed_future]
    pub async fn dry_run_event(&self, id: &str) -> Result<ReplayResult, Error> {
        self.queries.replay_event(id, true).await
    }
}
