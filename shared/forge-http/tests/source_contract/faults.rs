//! A proxy damages the host's responses. That must never read as a deleted branch, repo or commit.

use axum::Router;
use axum::body::Bytes;
use axum::http::header::{CONTENT_TYPE, HOST, LOCATION};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use headsync_source::{Head, SourceError};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::adapter::Adapter;
use crate::drivers::{Driver, REPO};

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// The second half of the body is missing, although the HTTP framing is complete.
    Truncated,
    Empty,
    Html(StatusCode),
    /// To the host itself, which is another origin and would get no credential.
    Redirect,
}

const FAULTS: [Fault; 7] = [
    Fault::Truncated,
    Fault::Empty,
    Fault::Html(StatusCode::OK),
    Fault::Html(StatusCode::FORBIDDEN),
    Fault::Html(StatusCode::NOT_FOUND),
    Fault::Html(StatusCode::BAD_GATEWAY),
    Fault::Redirect,
];

pub async fn check_damaged_responses<D: Driver>(driver: &D) {
    let (url, token) = driver.get_url_and_token();
    let Ok(Some(Head::At(sha))) = driver.create_adapter().get_head(REPO, "main").await else {
        panic!("main is missing")
    };
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    for fault in FAULTS {
        let (client, upstream_url) = (client.clone(), url.to_owned());
        let handle_request = move |method: Method, uri: Uri, mut headers: HeaderMap, body: Bytes| {
            headers.remove(HOST);
            let url = format!("{upstream_url}{uri}");
            respond_with_fault(fault, url.clone(), client.request(method, url).headers(headers).body(body))
        };
        let (proxy_url, _proxy) = serve_router(Router::new().fallback(handle_request)).await;
        let adapter = Adapter::new(D::KIND, &proxy_url, token);
        assert_failed(fault, adapter.get_head(REPO, "main").await);
        assert_failed(fault, adapter.source.get_repo_by_name(adapter.get_auth(), REPO).await.result);
        assert_failed(fault, adapter.source.get_tree(adapter.get_auth(), REPO, &sha, true).await.result);
    }
}

#[track_caller]
fn assert_failed<T: std::fmt::Debug>(fault: Fault, result: Result<T, SourceError>) {
    assert!(result.is_err(), "{fault:?} was read as {result:?}");
}

async fn respond_with_fault(fault: Fault, upstream_url: String, upstream_request: reqwest::RequestBuilder) -> Response {
    match fault {
        Fault::Html(status) => (status, [(CONTENT_TYPE, "text/html")], "<html>Sign in</html>").into_response(),
        Fault::Redirect => (StatusCode::TEMPORARY_REDIRECT, [(LOCATION, upstream_url)]).into_response(),
        Fault::Truncated | Fault::Empty => {
            let response = upstream_request.send().await.unwrap();
            let (status, content_type) = (response.status(), response.headers()[CONTENT_TYPE].clone());
            let body = response.bytes().await.unwrap();
            let length = if matches!(fault, Fault::Empty) { 0 } else { body.len() / 2 };
            (status, [(CONTENT_TYPE, content_type)], body.slice(..length)).into_response()
        }
    }
}

/// Serves `router` on loopback until the returned set is dropped.
pub async fn serve_router(router: Router) -> (String, JoinSet<std::io::Result<()>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let mut server = JoinSet::new();
    server.spawn(axum::serve(listener, router).into_future());
    (url, server)
}

#[tokio::test]
async fn json_404_of_a_gateway_is_not_a_missing_repo() {
    let router = Router::new().fallback(async || (StatusCode::NOT_FOUND, r#"{"message":"Not Found"}"#));
    let (url, _server) = serve_router(router).await;
    for kind in ["gitea", "gitlab"] {
        let result = Adapter::new(kind, &url, "token").get_head(REPO, "main").await;
        assert_eq!(result, Err(SourceError::Unavailable("404 Not Found".into())), "{kind}");
    }
}
