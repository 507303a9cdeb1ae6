//! Lists the App's installations, and adds them to the index that sweeps read.

use futures::{StreamExt, TryStreamExt, stream};
use headsync_model::{Key, ROOT_INSTALLATION, Stall};
use headsync_source::{Account, ApiCallError, Installation};
use headsync_storage::{Error, RecordStore};

use super::context::SweepContext;
use super::ports::MAX_CONCURRENT_OPERATIONS;
use super::progress::Progress;

/// The list does not depend on the configuration, so every scan has the same key.
const SCAN_KEY: u64 = 0;

/// An installation that is absent from the list is detected later, when its request for a token is refused.
pub(super) async fn update_accounts(context: &mut SweepContext<'_>) -> Result<(), ApiCallError> {
    let result = read_account_pages(context).await;
    if let Err(error @ (ApiCallError::Source { .. } | ApiCallError::RateLimited { .. })) = &result {
        let record_failure = |progress: &mut Progress, now| {
            progress.accounts_failure = Some(Stall::from_source_error(error, progress.accounts_failure.as_ref(), now));
        };
        context.ports.records.load_and_update(Key::for_reconciler(), record_failure).await?;
    }
    result
}

async fn read_account_pages(context: &mut SweepContext<'_>) -> Result<(), ApiCallError> {
    let records = &context.ports.records;
    let mut progress = records.load::<Progress>(Key::for_reconciler()).await?;
    let mut pager = progress.record.accounts.clone();
    pager.require_scan(SCAN_KEY);
    // After a failure every cycle reads a page, so that the first success clears the failure.
    let has_failed = progress.record.accounts_failure.is_some();
    // When workers sweep the shards, this is the reconciler's only request, and so its only test of the App's key.
    let is_sharded = progress.record.count_sweep_tasks() > 1;
    let must_read = context.cycle.is_requested || has_failed || is_sharded;

    let mut next_page_number = pager.select_first_page(context.cycle, ROOT_INSTALLATION, must_read);
    while let Some(page_number) = next_page_number {
        let page = context.client.call_app_api_with_retry(|api, auth| api.list_accounts(auth, page_number)).await?;
        stream::iter(page.items.clone())
            .map(|account| register_account(records, account))
            .buffer_unordered(MAX_CONCURRENT_OPERATIONS)
            .try_collect::<()>()
            .await?;
        pager.record_page(page_number, &page);
        let record_page = |progress: &mut Progress, _| {
            progress.accounts.clone_from(&pager);
            progress.accounts_failure = None;
        };
        records.update(&mut progress, record_page).await?;
        next_page_number = pager.get_next_scan_page();
    }
    Ok(())
}

async fn register_account(records: &RecordStore, account: Account) -> Result<(), Error> {
    let register = |installation: &mut Installation, _| installation.register_account(&account);
    records.load_and_update(Key::for_installation(account.installation), register).await
}
