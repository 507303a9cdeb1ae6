//! Appends each exchange with the fake GitHub to the file that `HEADSYNC_EXCHANGES` names.
//! `infra/test` then checks every exchange against GitHub's published descriptions.

use std::io::Write;

use axum::body::{Bytes, to_bytes};
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use serde_json::{Value, json};

/// Marks a response that a test injected as a fault.
#[derive(Clone)]
pub(crate) struct InjectedFault;

pub(crate) async fn record_exchange(request: Request, next: Next) -> Response {
    let Ok(file) = std::env::var("HEADSYNC_EXCHANGES") else { return next.run(request).await };
    let (request_parts, body) = request.into_parts();
    // Reading fails only if the client was killed.
    let Ok(request_body) = to_bytes(body, usize::MAX).await else { return Response::default() };
    let (response_parts, body) =
        next.run(Request::from_parts(request_parts.clone(), request_body.clone().into())).await.into_parts();
    let response_body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    if response_parts.extensions.get::<InjectedFault>().is_none() {
        let parse = |bytes: &Bytes| serde_json::from_slice::<Value>(bytes).ok();
        let exchange = json!({
            "method": request_parts.method.as_str(), "url": request_parts.uri.to_string(), "request_body": parse(&request_body),
            "status": response_parts.status.as_u16(), "response_body": parse(&response_body),
            "enterprise_version": response_parts.headers.get("x-github-enterprise-version").and_then(|value| value.to_str().ok()),
        });
        let file = std::fs::File::options().create(true).append(true).open(file);
        file.and_then(|mut file| file.write_all(format!("{exchange}\n").as_bytes()))
            .expect("the file that HEADSYNC_EXCHANGES names is writable");
    }
    Response::from_parts(response_parts, response_body.into())
}
