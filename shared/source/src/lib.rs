//! The interface to a git host, and a client that keeps to the host's limits.
//!
//! An adapter implements [`Source`], and optionally [`AppApi`] and [`WorkflowApi`]. Everything else calls it
//! through an [`InstallationClient`], which selects the adapter from the [`SourceRegistry`], scopes its ids, and adds
//! the access token, the rate limits and a sweep's request budget.

mod app_api;
mod auth;
mod batch_limit;
mod budget;
mod call_error;
mod check;
mod client;
mod comment;
mod content;
mod delivery_log;
mod history;
mod installation;
mod pager;
mod read_backoff;
mod registry;
mod repo;
mod response;
mod scoped;
mod source;
mod web_url;
mod workflow;
mod workflow_api;
mod write;

pub use app_api::AppApi;
pub use auth::Auth;
pub use batch_limit::{BATCH_SIZE, BatchLimit};
pub use budget::RequestBudget;
pub use call_error::ApiCallError;
pub use check::{Check, CheckRun, CheckState, select_latest_runs};
pub use client::{ClientFactory, InstallationClient};
pub use comment::Comment;
pub use content::{Archive, CloneAccess};
pub use delivery_log::{DeliveryLog, LoggedDelivery};
pub use history::{BATCH_TAG_COUNT, Commit, Tag, TagList};
pub use installation::{AccessToken, Account, Coverage, DisabledReason, Installation};
pub use pager::Pager;
pub use read_backoff::ReadBackoff;
pub use registry::SourceRegistry;
pub use repo::{
    Change, Comparison, Head, HeadQuery, HeadQueryResult, OpenPull, PullRequest, RECENT_PUSH_COUNT, RecentPush, Repo,
    Tree, TreeEntry,
};
pub use response::{Api, ApiResponse, Page, Quota, SourceError};
pub use source::{REQUEST_TIMEOUT, Source};
pub use web_url::{build_commit_url, build_github_web_url};
pub use workflow::{ListedRun, ServerVersion, WorkflowFile};
pub use workflow_api::WorkflowApi;
pub use write::{CreatedResource, StatusReport, StatusState, WriteRequest};
