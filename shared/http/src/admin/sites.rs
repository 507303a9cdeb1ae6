//! Queries and commands for sites.

use axum::extract::State;
use axum::{Extension, Json};
use headsync_app::{
    CommandResults, DEFAULT_HISTORY_LIMIT, DeployPlan, Error, Explanation, HistoryEntry, Principal, RolloutSelector,
    SiteCommand, SiteStatus,
};
use headsync_model::CommandOrigin;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::request::{JsonResult, PageQuery, SitePath};
use crate::extract::{Path, Query};
use crate::state::Admin;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct HistoryQuery {
    /// The number of entries, from 1 to 1,000. Defaults to 50.
    pub limit: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct PlanQuery {
    /// `BASE..HEAD`, each a commit or a branch. Defaults to the changes that the site has not deployed yet.
    range: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct CommandPath {
    /// The site's name.
    name: String,
    #[param(inline, value_type = CommandName)]
    command: String,
}

/// The command to execute.
#[derive(ToSchema)]
#[schema(rename_all = "snake_case")]
#[expect(dead_code, reason = "only its schema is used: `SiteCommand::from_name` parses the name")]
enum CommandName {
    Pause,
    Pin,
    Approve,
    Rollback,
    Resume,
    Redeploy,
    Cancel,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct CommandQuery {
    /// Required for `pin` and `approve`: a tag, or the id of a commit, which may be abbreviated. Optional for
    /// `rollback`: the id of the commit to roll back from. The request is refused unless that commit is `desired`.
    sha: Option<String>,
    /// For `pause`: the duration after which the pause expires, such as `2h`. From 1 second to 366 days.
    #[serde(rename = "for")]
    duration: Option<String>,
    /// On whose behalf the command is given. The history records it with the token's name.
    by: Option<String>,
    /// Why the command was given. It is recorded in the history.
    reason: Option<String>,
}

impl CommandQuery {
    fn to_command(&self, name: &str) -> Result<SiteCommand, Error> {
        SiteCommand::from_name(name, self.sha.clone(), self.duration.as_deref())
    }

    fn to_origin(&self, principal: &Principal) -> CommandOrigin {
        principal.build_origin(self.by.clone(), self.reason.clone())
    }
}

/// Explain a site's state in sentences
#[utoipa::path(get, path = "/api/sites/{name}/why", tag = "sites", params(SitePath, RolloutSelector),
    responses((status = OK, description = "The explanation and the next step", body = Explanation)))]
pub(super) async fn explain_site(
    State(admin): Admin,
    Path(site): Path<SitePath>,
    Query(selector): Query<RolloutSelector>,
) -> JsonResult<Explanation> {
    Ok(Json(admin.app.explainer.explain_site(&site.name, &selector).await?))
}

/// Get a site's latest history entries
#[utoipa::path(get, path = "/api/sites/{name}/history", tag = "sites", params(SitePath, RolloutSelector, HistoryQuery),
    responses((status = OK, description = "The entries, oldest first", body = Vec<HistoryEntry>)))]
pub(super) async fn get_history(
    State(admin): Admin,
    Path(site): Path<SitePath>,
    Query(selector): Query<RolloutSelector>,
    Query(query): Query<HistoryQuery>,
) -> JsonResult<Vec<HistoryEntry>> {
    let limit = query.limit.unwrap_or(DEFAULT_HISTORY_LIMIT);
    Ok(Json(admin.app.status.get_history(&site.name, &selector, limit).await?))
}

/// Compute what a deploy would do
///
/// While `outcome` is `pending`, repeat the request at the time in `until`.
#[utoipa::path(get, path = "/api/sites/{name}/plan", tag = "sites", params(SitePath, RolloutSelector, PlanQuery),
    responses((status = OK, description = "The plan", body = DeployPlan)))]
pub(super) async fn plan_deploy(
    State(admin): Admin,
    Path(site): Path<SitePath>,
    Query(selector): Query<RolloutSelector>,
    Query(query): Query<PlanQuery>,
) -> JsonResult<DeployPlan> {
    Ok(Json(admin.app.planner.plan_deploy(&site.name, &selector, query.range.as_deref()).await?))
}

/// Execute a command on one repo or preview of a site
///
/// If the site has a pattern and `repo` is omitted, `pause` and `resume` set the pause of the whole pattern, and leave
/// the holds of single repos unchanged. Each `rollback` goes one commit further back, so a client that retries it must
/// pass `sha`.
#[utoipa::path(post, path = "/api/sites/{name}/{command}", tag = "sites",
    params(CommandPath, RolloutSelector, CommandQuery),
    responses((status = OK, description = "The status after the command", body = SiteStatus)))]
pub(super) async fn execute_command(
    State(admin): Admin,
    Extension(principal): Extension<Principal>,
    Path(path): Path<CommandPath>,
    Query(selector): Query<RolloutSelector>,
    Query(query): Query<CommandQuery>,
) -> JsonResult<SiteStatus> {
    let origin = query.to_origin(&principal);
    let command = query.to_command(&path.command)?;
    Ok(Json(admin.app.site_commands.execute(&path.name, &selector, &command, &origin).await?))
}

/// Execute a command on every repo of a site
///
/// Each request handles one page of repos: repeat it with `after` until `next` is null. A failure for one repo does not
/// stop the others. For a pattern, `pause` and `resume` also set the pause of the pattern. `pin`, `approve` and
/// `rollback` are refused if it matches more than one repo. Previews are not affected.
#[utoipa::path(post, path = "/api/sites/{name}/repos/{command}", tag = "sites",
    params(CommandPath, PageQuery, CommandQuery),
    responses((status = OK, description = "The status or the error of each repo in the page", body = CommandResults)))]
pub(super) async fn execute_command_for_all_repos(
    State(admin): Admin,
    Extension(principal): Extension<Principal>,
    Path(path): Path<CommandPath>,
    Query(page): Query<PageQuery>,
    Query(query): Query<CommandQuery>,
) -> JsonResult<CommandResults> {
    let origin = query.to_origin(&principal);
    let command = query.to_command(&path.command)?;
    let after = page.after.as_deref();
    Ok(Json(admin.app.site_commands.execute_for_all_repos(&path.name, &command, &origin, after).await?))
}
