//! Lists, shows, flushes and cancels the debouncer's windows.

use std::sync::Arc;

use headsync_debouncer::{DebouncerStore, WindowStatus};
use headsync_model::boxed_future;
use headsync_storage::Error;
use headsync_targets::RuleSecrets;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::excerpt::{Excerpt, MAX_BODY_BYTES};
use crate::page::{Cursor, PAGE_SIZE, Page};
use crate::page_budget::PageBudget;

/// A window's status, with the body that it sends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WindowDetails {
    #[serde(flatten)]
    pub status: WindowStatus,
    pub content_type: Option<String>,
    /// The body as text, with its secrets masked. Null if the request has none.
    pub body: Option<String>,
    /// True if `body` is only the start of the stored body.
    pub is_truncated: bool,
}

pub struct DebounceWindows {
    pub(crate) debouncers: DebouncerStore,
    pub(crate) secrets: Arc<dyn RuleSecrets>,
}

impl DebounceWindows {
    /// Returns up to `limit` of the open windows and of the calls that are still being attempted.
    #[boxed_future]
    pub async fn list_windows(&self, after: Option<&str>, limit: usize) -> Result<Page<WindowStatus>, Error> {
        let limit = limit.clamp(1, PAGE_SIZE);
        let windows = self.debouncers.list_windows(&Cursor::parse(after)?.sort_key, limit + 1).await?;
        let mut budget = PageBudget::default();
        let mut items: Vec<WindowStatus> = Vec::new();
        for window in windows {
            if items.len() == limit || !budget.try_add(&window) {
                let next = items.last().map(|last| Cursor::new(0, &last.id).encode());
                return Ok(Page { items, next });
            }
            items.push(window);
        }
        Ok(Page { items, next: None })
    }

    #[boxed_future]
    pub async fn get_window(&self, id: &str) -> Result<WindowDetails, Error> {
        let (status, body) = self.debouncers.get_window(id).await?;
        let mask_text = |text: &str| Excerpt::new(text, MAX_BODY_BYTES, &*self.secrets);
        let excerpt = body.as_ref().map(|body| mask_text(&String::from_utf8_lossy(&body.bytes)));
        Ok(WindowDetails {
            status,
            content_type: body.and_then(|body| body.content_type).map(|content_type| mask_text(&content_type).text),
            is_truncated: excerpt.as_ref().is_some_and(|excerpt| excerpt.is_truncated),
            body: excerpt.map(|excerpt| excerpt.text),
        })
    }

    /// Sends the window's call now. Returns the window as it was before.
    #[boxed_future]
    pub async fn flush_window(&self, id: &str) -> Result<WindowStatus, Error> {
        self.debouncers.flush_window(id).await
    }

    /// Discards the window's call. Returns the window as it was before.
    #[boxed_future]
    pub async fn cancel_window(&self, id: &str) -> Result<WindowStatus, Error> {
        self.debouncers.cancel_window(id).await
    }
}
