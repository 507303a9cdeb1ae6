//! Downloads all state as one file, in the format that an import reads.

use axum::http::header::{CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use headsync_app::{ExportBatch, Resource};
use jiff::Timestamp;
use maud::html;

use super::settings::Tab;
use crate::error::HttpError;
use crate::page::action_form::ActionForm;
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::outcome::ActionOutcome;
use crate::page::parameters::Parameters;
use crate::state::AdminState;

pub(super) async fn show_export(page: PageContext) -> PageResult {
    Tab::EXPORT.authorize(&page).await?;
    let create_form = |action, label: &str| {
        let consequence = "The file contains the encryption key, so keep it secret.";
        ActionForm::new(action, label).with_confirmation(format!("{label}?"), consequence).with_reason()
    };
    let content = html! {
        p.card {
            "Either file has all stored state, except for the configuration file, the tokens and the audit log. "
            "Importing a backup is a restore, which assumes that newer commits may have been deployed since. "
            "An export is for moving to another server or stack."
        }
        div.actions {
            (create_form("download-backup", "Download a backup").mark_primary().render(&page))
            (create_form("download-export", "Download an export").render(&page))
        }
        p.faint { "A download can be up to " (page.admin.host.get_max_download_bytes() >> 20) " MiB." }
    };
    Ok(Tab::EXPORT.render(&page, content))
}

pub(super) async fn download_state(
    page: &PageContext,
    form: &Parameters,
    is_backup: bool,
) -> Result<ActionOutcome, HttpError> {
    let file = page.execute("export_batch", Resource::None, form, build_file(&page.admin, is_backup)).await?;
    let kind = if is_backup { "backup" } else { "export" };
    let disposition =
        format!("attachment; filename=\"headsync-{kind}-{}.jsonl\"", Timestamp::now().strftime("%Y%m%d-%H%M%S"));
    let headers =
        [(CONTENT_TYPE, "application/octet-stream"), (CACHE_CONTROL, "no-store"), (CONTENT_DISPOSITION, &disposition)];
    Ok(ActionOutcome::page((headers, file).into_response()))
}

/// The file is complete before the response starts, so a failure never leaves a truncated download.
async fn build_file(admin: &AdminState, is_backup: bool) -> Result<Vec<u8>, HttpError> {
    let max_bytes = admin.host.get_max_download_bytes();
    let mut file = Vec::new();
    let mut after = None;
    loop {
        let batch = ExportBatch { is_backup, ..admin.app.transfer.export_batch(after.as_ref()).await? };
        serde_json::to_writer(&mut file, &batch).expect("a batch has only string keys");
        file.push(b'\n');
        if file.len() > max_bytes {
            return Err(HttpError::bad_request(format!(
                "The state exceeds the {} MiB that a download can have. The command line and the API have no limit.",
                max_bytes >> 20
            )));
        }
        after = batch.next;
        if after.is_none() {
            return Ok(file);
        }
    }
}
