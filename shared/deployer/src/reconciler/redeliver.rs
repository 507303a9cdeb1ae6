//! Scans the App's delivery log, and requests the redelivery of webhooks that the receiver did not store.

use std::collections::BTreeSet;
use std::time::Duration;

use headsync_model::{Key, KeyRange, ROOT_INSTALLATION};
use headsync_source::{Api, ApiCallError, LoggedDelivery};
use headsync_storage::Error;

use super::context::SweepContext;
use super::progress::{LogScan, Progress};
use super::redelivery::Redelivery;

/// A redelivery is a write, of which GitHub allows 500 an hour.
const MAX_REDELIVERIES_PER_CYCLE: usize = 8;

/// Consecutive scans overlap by this much, because an entry can appear some minutes after its timestamp.
const LOG_LAG: Duration = Duration::from_mins(10);

/// How far back the very first scan reads. Older entries predate this deployment of headsync.
const INITIAL_LOOKBACK: Duration = Duration::from_hours(1);

/// A redelivery that fails becomes a new entry in the log, which a later scan finds.
pub(super) async fn redeliver_webhooks(context: &mut SweepContext<'_>) -> Result<(), ApiCallError> {
    if context.client.get_config().webhook_secrets.is_empty() {
        return Ok(());
    }
    let records = &context.ports.records;
    let mut progress = records.load::<Progress>(Key::for_reconciler()).await?;
    let mut scan = progress.record.log_scan.clone();
    if scan.is_none() && context.cycle.is_maintenance_due(ROOT_INSTALLATION) {
        scan = Some(LogScan { started_at: records.now(), cursor: None });
    }
    while let Some(LogScan { started_at, cursor }) = scan.clone() {
        let since = progress.record.log_scanned_until.unwrap_or(started_at - INITIAL_LOOKBACK) - LOG_LAG;
        let log =
            context.client.call_app_api_with_retry(|api, auth| api.list_deliveries(auth, cursor.as_deref())).await?;

        // Entries after `started_at` are left to the next scan, which spreads a webhook's attempts over half an hour.
        let mut seen_guids = BTreeSet::new();
        let latest_entries: Vec<_> = log
            .entries
            .iter()
            .filter(|entry| (since..=started_at).contains(&entry.delivered_at) && seen_guids.insert(&entry.guid))
            .collect();
        let is_page_complete = redeliver_entries(context, latest_entries).await?;
        if is_page_complete {
            let needs_older_page = log.entries.last().is_some_and(|entry| since <= entry.delivered_at);
            scan = match log.next_cursor {
                Some(cursor) if needs_older_page => Some(LogScan { started_at, cursor: Some(cursor) }),
                _ => None,
            };
        }

        let record_scan = |progress: &mut Progress, _| {
            progress.log_scan.clone_from(&scan);
            if scan.is_none() {
                progress.log_scanned_until = Some(started_at);
            }
        };
        records.update(&mut progress, record_scan).await?;
        if !is_page_complete {
            break;
        }
    }
    Ok(())
}

/// Starts with the last of `entries`, which is the oldest. Returns `false` if any is left for another cycle.
async fn redeliver_entries(context: &mut SweepContext<'_>, entries: Vec<&LoggedDelivery>) -> Result<bool, Error> {
    let records = &context.ports.records;
    for entry in entries.into_iter().rev() {
        if !needs_redelivery(context, entry).await? {
            continue;
        }
        if context.report.redelivered == MAX_REDELIVERIES_PER_CYCLE || context.client.check_limits(Api::Rest).is_err() {
            return Ok(false);
        }
        let mut stored = records.load::<Redelivery>(Key::for_redelivery(&entry.guid)).await?;
        if !records.update(&mut stored, |redelivery, now| redelivery.try_start_attempt(entry.id, now)).await? {
            continue;
        }
        let result = context.client.call_app_api_with_retry(|api, auth| api.redeliver_webhook(auth, entry.id)).await;
        if result.is_err() {
            context.record_step_result(result)?;
            return Ok(false);
        }
        records.update(&mut stored, |redelivery, _| redelivery.record_acceptance(entry.id)).await?;
        context.report.redelivered += 1;
    }
    Ok(true)
}

async fn needs_redelivery(context: &SweepContext<'_>, entry: &LoggedDelivery) -> Result<bool, Error> {
    // A webhook that was malformed (400) or too large (413) would be refused again.
    if matches!(entry.status_code, 200..300 | 400 | 413) {
        return Ok(false);
    }
    // A later read of the repo makes a push redundant, unless there are rules, which need every webhook.
    if let Some(repo) = entry.repo
        && entry.is_push
        && context.config.router.is_none()
    {
        let state = context.ports.repositories.load_repo(repo).await?;
        if state.get_last_push_time().is_some_and(|read_at| entry.delivered_at < read_at) {
            return Ok(false);
        }
    }
    // A receipt shows that the webhook was stored, and only the response was lost.
    let receipts = context
        .ports
        .records
        .store
        .list(&KeyRange::for_receipts(context.get_source_id(), &entry.guid).with_limit(1))
        .await?;
    Ok(receipts.is_empty())
}
