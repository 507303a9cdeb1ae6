//! Changes of the configuration.

use std::collections::BTreeMap;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use headsync_app::{ApplyMode, ApplyRequest, ApplyResult};
use headsync_config::{Secret, Site};
use headsync_config_store::{ConfigFiles, ConfigStore};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::precondition::{PreconditionHeaders, parse_precondition, respond_with_etag};
use super::request::{DryRunQuery, JsonResult, SitePath, read_json};
use crate::decode_error::decode_value;
use crate::error::HttpError;
use crate::extract::{Path, Query};
use crate::openapi::site_schema;
use crate::state::Admin;

/// A configuration to apply.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ApplyBody {
    /// The text of the configuration file.
    pub text: String,
    /// The text of the rules file that `[router]` names.
    pub rules: Option<String>,
    /// The values of the `env` and `file` secrets, if `takes_secrets` is true in `GET /api/info`.
    #[serde(default)]
    #[schema(value_type = Vec<site_schema::SecretValue>)]
    pub secrets: Vec<SecretValue>,
}

#[derive(Serialize, Deserialize)]
pub struct SecretValue {
    pub secret: Secret,
    pub value: String,
}

fn index_by_secret(values: Vec<SecretValue>) -> BTreeMap<Secret, String> {
    values.into_iter().map(|SecretValue { secret, value }| (secret, value)).collect()
}

/// Apply a configuration, or with `dry` report what it would change
#[utoipa::path(put, path = "/api/config", tag = "configuration", params(DryRunQuery, PreconditionHeaders),
    request_body = ApplyBody,
    responses((status = OK, description = "The configuration's version and the changes", body = ApplyResult)))]
pub(super) async fn apply_config(
    State(admin): Admin,
    Query(query): Query<DryRunQuery>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, HttpError> {
    let ApplyBody { text, rules, secrets } = read_json(body).await?;
    let request = ApplyRequest {
        files: &ConfigFiles { text, rules },
        parsed: None,
        secret_values: index_by_secret(secrets),
        mode: if query.dry { ApplyMode::DryRun } else { ApplyMode::Apply },
        precondition: &parse_precondition(&headers)?,
    };
    let result = admin.app.configuration.apply_config(&*admin.host, request).await?;
    Ok(respond_with_etag(result.etag.clone(), result))
}

/// Add a site, or replace a site that was added through this route
#[utoipa::path(put, path = "/api/sites/{name}", tag = "configuration", params(SitePath, PreconditionHeaders),
    request_body = site_schema::SiteDefinition,
    responses((status = OK, description = "The configuration's version and the changes", body = ApplyResult)))]
pub(super) async fn put_site(
    State(admin): Admin,
    Path(site): Path<SitePath>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, HttpError> {
    let mut keys: serde_json::Map<_, _> = read_json(body).await?;
    // serde's error is not sent, because it could quote a secret's value.
    let secrets = keys.remove("secrets").map_or(Ok(Vec::new()), serde_json::from_value);
    let secrets =
        secrets.map_err(|_| HttpError::bad_request("`secrets` is a list of objects with `secret` and `value`"))?;
    keys.entry("name").or_insert_with(|| site.name.clone().into());
    // The application parses the keys too, but its errors do not name the field.
    let definition = serde_json::Value::from(keys.clone());
    ConfigStore::check_site_size(&definition.to_string())?;
    decode_value::<Site>(&definition)?;

    let (values, precondition) = (index_by_secret(secrets), parse_precondition(&headers)?);
    let result = admin.app.configuration.put_site(&*admin.host, &site.name, keys, values, &precondition).await?;
    Ok(respond_with_etag(result.etag.clone(), result))
}

/// Remove a site that was added through the API
///
/// Its history and its secrets stay until it is purged.
#[utoipa::path(delete, path = "/api/sites/{name}", tag = "configuration", params(SitePath, PreconditionHeaders),
    responses((status = OK, description = "The configuration's version and the changes", body = ApplyResult)))]
pub(super) async fn remove_site(
    State(admin): Admin,
    Path(site): Path<SitePath>,
    headers: HeaderMap,
) -> JsonResult<ApplyResult> {
    Ok(Json(admin.app.configuration.remove_site(&site.name, &parse_precondition(&headers)?).await?))
}
