//! Handles requests that match no route.

use axum::Router;
use axum::extract::Request;
use axum::http::{Method, StatusCode};
use axum::middleware::map_request;

use crate::error::HttpError;

/// Routes an unknown path again without its trailing slashes, and otherwise responds with a JSON 404 or 405.
pub fn add_fallback(router: Router) -> Router {
    let router = router.method_not_allowed_fallback(reject_method);
    let second_pass = router.clone().fallback(async || HttpError::not_found("no such route"));
    // A layer runs after routing, so `trim_trailing_slashes` needs an outer router.
    router.fallback_service(Router::new().fallback_service(second_pass).layer(map_request(trim_trailing_slashes)))
}

/// axum adds the `Allow` header.
async fn reject_method(method: Method) -> HttpError {
    HttpError::new(StatusCode::METHOD_NOT_ALLOWED, format!("this route does not accept the method {method}"))
}

async fn trim_trailing_slashes(mut request: Request) -> Request {
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    if let Ok(uri) = format!("/{}{query}", request.uri().path().trim_matches('/')).parse() {
        *request.uri_mut() = uri;
    }
    request
}
