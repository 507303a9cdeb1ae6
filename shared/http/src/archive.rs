//! `GET` of a deploy's `archive_url`. It needs the source's credential, so the receiver Lambda cannot serve it.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use headsync_app::{App, ArchiveError, ArchiveGrant};
use headsync_model::{RepoId, Sha};
use headsync_source::Archive;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::error::HttpError;

/// Each archive is held in memory until its response has been sent.
static DOWNLOAD_PERMITS: Semaphore = Semaphore::const_new(4);
const PERMIT_TIMEOUT: Duration = Duration::from_secs(30);

type ArchivePath = Path<(String, RepoId, Sha, i64, String)>;

struct BufferedArchive {
    bytes: Vec<u8>,
    _permit: SemaphorePermit<'static>,
}

impl AsRef<[u8]> for BufferedArchive {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// `max_bytes` limits the archives that pass through this process. A redirect has no limit.
pub fn create_archive_router(app: Arc<App>, max_bytes: usize) -> Router {
    Router::new().route("/archives/{site}/{repo}/{sha}/{expiry}/{token}", get(get_archive)).with_state((app, max_bytes))
}

async fn get_archive(
    State((app, max_bytes)): State<(Arc<App>, usize)>,
    path: Result<ArchivePath, PathRejection>,
) -> Result<Response, HttpError> {
    let Path((site, repo, sha, expires_at, token)) = path.map_err(|_| ArchiveError::InvalidToken)?;
    let grant = app.archives.verify_grant(ArchiveGrant { site, repo, sha, expires_at }, &token).await?;
    let Ok(Ok(permit)) = timeout(PERMIT_TIMEOUT, DOWNLOAD_PERMITS.acquire()).await else {
        return Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "too many archives are being downloaded"));
    };
    let response = match app.archives.fetch_archive(&grant, max_bytes).await? {
        Archive::Redirect(url) => Redirect::temporary(url.as_str()).into_response(),
        Archive::Bytes(bytes) => {
            let body = Bytes::from_owner(BufferedArchive { bytes, _permit: permit });
            ([(CONTENT_TYPE, "application/gzip")], body).into_response()
        }
    };
    Ok(([(CACHE_CONTROL, "no-store")], response).into_response())
}

impl From<ArchiveError> for HttpError {
    fn from(error: ArchiveError) -> Self {
        match error {
            ArchiveError::InvalidToken => Self::unauthorized(error),
            ArchiveError::Expired => Self::new(StatusCode::GONE, error),
            ArchiveError::NotFound(_) => Self::not_found(error),
            ArchiveError::Source(_) => Self::new(StatusCode::BAD_GATEWAY, error),
            ArchiveError::Internal(_) => Self::unavailable("the archive cannot be read", error),
        }
    }
}
