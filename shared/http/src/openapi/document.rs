//! Adds the title, the security scheme and the error responses that all operations share.

use headsync_app::SiteState;
use utoipa::openapi::path::{Operation, PathItem};
use utoipa::openapi::security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, RefOr, Required, Response};
use utoipa::{OpenApi as _, ToSchema};

use super::site_schema::deny_unknown_variant_fields;
use super::variants::extract_variants;
use crate::error::ErrorBody;
use crate::token::TOKEN_HEADER;

const TOKEN_HEADER_DESCRIPTION: &str = "The same token as `adminToken`, without a prefix. A stack with `AdminAuth=iam` \
                                        needs it, because `Authorization` then holds an AWS Signature Version 4 for \
                                        the service `lambda`. If a request has both tokens, this one is used.";

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "headsync admin API",
        description = "The API that the `headsync` command uses. It is the same on a stack and on a server. \
                       Every path also accepts a trailing slash."
    ),
    security(("adminToken" = []), ("tokenHeader" = [])),
    components(schemas(ErrorBody, SiteState))
)]
struct DocumentRoot;

struct ErrorResponse {
    status: &'static str,
    name: &'static str,
    description: &'static str,
    applies_to: fn(&Operation) -> bool,
}

const ERROR_RESPONSES: [ErrorResponse; 9] = [
    ErrorResponse {
        status: "400",
        name: "BadRequest",
        description: "The request is invalid, or is refused in the current state",
        applies_to: |operation| operation.parameters.is_some() || has_request_body(operation),
    },
    ErrorResponse {
        status: "401",
        name: "Unauthorized",
        description: "The token is missing, wrong, expired or revoked",
        applies_to: |_| true,
    },
    ErrorResponse {
        status: "403",
        name: "Forbidden",
        description: "The token's role or scope does not permit the operation",
        applies_to: |_| true,
    },
    ErrorResponse {
        status: "404",
        name: "NotFound",
        description: "The resource does not exist, or the admin API is disabled because no [admin] token is configured",
        applies_to: |_| true,
    },
    ErrorResponse {
        status: "408",
        name: "RequestTimeout",
        description: "The body did not arrive in time",
        applies_to: has_request_body,
    },
    ErrorResponse {
        status: "409",
        name: "Conflict",
        description: "The request cannot run in the current state",
        applies_to: |operation| {
            matches!(operation.operation_id.as_deref(), Some("get_config" | "put_site" | "purge_site"))
        },
    },
    ErrorResponse {
        status: "412",
        name: "PreconditionFailed",
        description: "The condition in If-Match or If-None-Match is false, or another conditional change is in progress",
        applies_to: |operation| {
            matches!(operation.operation_id.as_deref(), Some("apply_config" | "put_site" | "remove_site"))
        },
    },
    ErrorResponse {
        status: "413",
        name: "ContentTooLarge",
        description: "The body exceeds the size limit",
        applies_to: has_request_body,
    },
    ErrorResponse {
        status: "503",
        name: "ServiceUnavailable",
        description: "The store or another dependency failed",
        applies_to: |_| true,
    },
];

fn has_request_body(operation: &Operation) -> bool {
    operation.request_body.is_some()
}

/// `routes` has the paths and the schemas that the handlers declare.
pub(crate) fn complete_document(routes: OpenApi) -> OpenApi {
    let mut document = DocumentRoot::openapi().merge_from(routes);
    let components = document.components.get_or_insert_default();
    deny_unknown_variant_fields(components);
    extract_variants(components);
    components.add_security_scheme("adminToken", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    let token_header = ApiKeyValue::with_description(TOKEN_HEADER, TOKEN_HEADER_DESCRIPTION);
    components.add_security_scheme("tokenHeader", SecurityScheme::ApiKey(ApiKey::Header(token_header)));
    for error in &ERROR_RESPONSES {
        let content = Content::new(Some(Ref::from_schema_name(ErrorBody::name())));
        let response = Response::builder().description(error.description).content("application/json", content);
        components.responses.insert(error.name.into(), response.build().into());
    }

    for PathItem { get, put, post, delete, .. } in document.paths.paths.values_mut() {
        for operation in [get, put, post, delete].into_iter().flatten() {
            complete_operation(operation);
        }
    }
    document
}

fn complete_operation(operation: &mut Operation) {
    for error in &ERROR_RESPONSES {
        if (error.applies_to)(operation) {
            operation.responses.responses.insert(error.status.into(), Ref::from_response_name(error.name).into());
        }
    }
    // utoipa marks a nullable body as optional, but an empty body is not valid JSON.
    if let Some(RefOr::T(body)) = &mut operation.request_body {
        body.required = Some(Required::True);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use crate::get_openapi_document;

    #[test]
    fn every_reference_resolves() {
        let text = get_openapi_document();
        let document: Value = serde_json::from_str(text).unwrap();
        let pointers: BTreeSet<_> =
            text.split(r##""$ref": "#"##).skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
        assert!(pointers.contains("/components/schemas/SiteStatus"));
        for pointer in pointers {
            assert!(document.pointer(pointer).is_some(), "{pointer}");
        }
    }

    #[test]
    fn operations_match_their_snapshot() {
        let document: Value = serde_json::from_str(get_openapi_document()).unwrap();
        let mut text = String::new();
        for (path, operations) in document["paths"].as_object().unwrap() {
            for (method, operation) in operations.as_object().unwrap() {
                let parameters = operation["parameters"].as_array().into_iter().flatten();
                let mut path_parameters = parameters.clone().filter(|parameter| parameter["in"] == "path");
                assert!(path_parameters.all(|parameter| parameter["required"] == true), "{path}");
                let query_parameters = parameters.filter(|parameter| parameter["in"] == "query");
                let query: Vec<_> = query_parameters.map(|parameter| parameter["name"].as_str().unwrap()).collect();
                let statuses: Vec<_> = operation["responses"].as_object().unwrap().keys().cloned().collect();
                let id = operation["operationId"].as_str().unwrap();
                text += &format!("{method} {path} {id}({}) -> {}\n", query.join(", "), statuses.join(" "));
            }
        }
        insta::assert_snapshot!(text);
    }
}
