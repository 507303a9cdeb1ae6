//! The AWS APIs that the command calls, and a function URL under `/admin` that forwards to a server.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub const ADMIN_TOKEN: &str = "canary-admin-token";
pub const KEY_ARN: &str = "arn:aws:secretsmanager:eu-west-1:000000000000:secret:Key-AbCdEf";
pub const SSO_TOKEN: &str = "sso-access-token";

#[derive(Clone, Serialize)]
pub struct RecordedRequest {
    pub operation: String,
    pub method: String,
    pub url: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

#[derive(Default)]
pub struct AccountState {
    pub concurrency: u32,
    /// `None` if the stack does not exist until `sam deploy` has run.
    pub stack_status: Option<&'static str>,
    pub stack_parameters: Vec<(&'static str, &'static str)>,
    /// The error code of each operation that fails.
    pub errors: BTreeMap<&'static str, &'static str>,
    /// The output of each `awsJson` operation.
    pub outputs: BTreeMap<&'static str, Value>,
    pub requests: Vec<RecordedRequest>,
    pub server_url: String,
}

pub struct MockAws {
    pub url: String,
    deploy_marker: PathBuf,
    state: Mutex<AccountState>,
}

impl MockAws {
    /// The stub of SAM creates the file `deploy_marker`. The mock runs until the returned set is dropped.
    pub async fn start(deploy_marker: PathBuf) -> (Arc<Self>, JoinSet<std::io::Result<()>>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let outputs = BTreeMap::from([
            ("GetSecretValue", json!({ "SecretString": ADMIN_TOKEN })),
            ("GetParameter", json!({ "Parameter": { "Name": "/token", "Value": ADMIN_TOKEN, "Version": 1 } })),
        ]);
        let state = Mutex::new(AccountState { concurrency: 1000, outputs, ..AccountState::default() });
        let mock = Arc::new(Self { url, deploy_marker, state });
        let router = axum::Router::new().fallback(handle_request).with_state(Arc::clone(&mock));
        let mut tasks = JoinSet::new();
        tasks.spawn(axum::serve(listener, router).into_future());
        (mock, tasks)
    }

    pub fn lock_state(&self) -> MutexGuard<'_, AccountState> {
        self.state.lock().unwrap()
    }

    pub fn get_admin_url(&self) -> String {
        format!("{}/admin/", self.url)
    }

    pub fn list_requests(&self, operation: &str) -> Vec<RecordedRequest> {
        self.lock_state().requests.iter().filter(|request| request.operation == operation).cloned().collect()
    }

    fn create_response(&self, request: &RecordedRequest) -> Response {
        let state = self.lock_state();
        let operation = request.operation.as_str();
        if let Some(code) = state.errors.get(operation) {
            return create_error(request, code, "injected");
        }
        match operation {
            "GetCallerIdentity" => {
                format_xml(operation, "<Arn>arn:aws:iam::000000000000:user/alice</Arn><UserId>AIDA</UserId>")
            }
            "DescribeType" => format_xml(operation, "<TypeName>AWS::Lambda::Url</TypeName>"),
            "DescribeStacks" => self.describe_stacks(&state, request),
            "account-settings" => {
                let limit =
                    json!({ "ConcurrentExecutions": 5000, "UnreservedConcurrentExecutions": state.concurrency });
                Json(json!({ "AccountLimit": limit })).into_response()
            }
            "credentials" if request.headers["x-amz-sso_bearer_token"] == SSO_TOKEN => {
                let credentials = json!({
                    "accessKeyId": "sso", "secretAccessKey": "secret", "sessionToken": "session",
                    "expiration": 4_000_000_000_000_u64,
                });
                Json(json!({ "roleCredentials": credentials })).into_response()
            }
            _ => match state.outputs.get(operation) {
                Some(output) => Json(output).into_response(),
                None => create_error(request, "ResourceNotFoundException", "Requested resource not found"),
            },
        }
    }

    fn describe_stacks(&self, state: &AccountState, request: &RecordedRequest) -> Response {
        let Some(status) = self.deploy_marker.exists().then_some("CREATE_COMPLETE").or(state.stack_status) else {
            return create_error(request, "ValidationError", "Stack with id headsync does not exist");
        };
        let format_members = |kind: &str, entries: &[(&str, &str)]| {
            let members = entries.iter().map(|(key, value)| {
                format!("\n<member>\n<{kind}Key>{key}</{kind}Key><{kind}Value>{value}</{kind}Value>\n</member>\n")
            });
            format!("<{kind}s>{}</{kind}s>", members.collect::<String>())
        };
        let admin_url = self.get_admin_url();
        let outputs = [
            ("AdminUrl", admin_url.as_str()),
            ("AdminTokenSecret", "AdminToken"),
            ("ReceiverUrl", "https://receiver.invalid/"),
            ("TableName", "restored"),
            ("KeySecret", KEY_ARN),
        ];
        let members = format_members("Parameter", &state.stack_parameters) + &format_members("Output", &outputs);
        let stack = format!("<Tags/>{members}<StackStatus>{status}</StackStatus>");
        format_xml("DescribeStacks", &format!("<Stacks><member>{stack}</member></Stacks>"))
    }

    /// Like Lambda, it refuses an unsigned request if the stack has `AdminAuth=iam`.
    async fn invoke_function_url(&self, request: RecordedRequest) -> Response {
        let (server_url, error_code) = {
            let state = self.lock_state();
            let is_refused = state.stack_parameters.contains(&("AdminAuth", "iam"))
                && !request.headers["authorization"].starts_with("AWS4-HMAC-SHA256");
            let code = is_refused.then_some("AccessDeniedException").or(state.errors.get("admin").copied());
            (state.server_url.clone(), code)
        };
        if let Some(code) = error_code {
            let body = Json(json!({ "Message": format!("The canonical request was {:?}", request.headers) }));
            return (StatusCode::FORBIDDEN, [("x-amzn-errortype", code)], body).into_response();
        }
        let url = request.url.replacen(&format!("{}/admin", self.url), &server_url, 1);
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let builder = client.request(request.method.parse::<Method>().unwrap(), url).body(request.body);
        let response = builder.headers((&request.headers.into_iter().collect::<HeaderTable>()).try_into().unwrap());
        let response = response.send().await.unwrap();
        (response.status(), response.bytes().await.unwrap()).into_response()
    }
}

type HeaderTable = std::collections::HashMap<String, String>;

async fn handle_request(State(mock): State<Arc<MockAws>>, head: Parts, body: Bytes) -> Response {
    let headers: BTreeMap<_, _> =
        head.headers.iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().to_owned())).collect();
    let path = head.uri.path();
    let action = form_urlencoded::parse(&body).find(|(name, _)| name == "Action").map(|(_, action)| action);
    let operation = match (headers.get("x-amz-target"), &action) {
        _ if path.starts_with("/admin/") => "admin",
        (Some(target), _) => target.rsplit('.').next().unwrap(),
        (None, Some(action)) => action,
        (None, None) => path.rsplit('/').next().unwrap(),
    };
    let request = RecordedRequest {
        operation: operation.into(),
        method: head.method.to_string(),
        url: format!("{}{}", mock.url, head.uri),
        body: String::from_utf8(body.to_vec()).unwrap(),
        headers,
    };
    mock.lock_state().requests.push(request.clone());
    if request.operation == "admin" { mock.invoke_function_url(request).await } else { mock.create_response(&request) }
}

fn format_xml(action: &str, result: &str) -> Response {
    format!(
        "<{action}Response xmlns=\"http://example.invalid/doc/\">\n<{action}Result>{result}</{action}Result>\n\
         <ResponseMetadata><RequestId>1</RequestId></ResponseMetadata></{action}Response>"
    )
    .into_response()
}

fn create_error(request: &RecordedRequest, code: &str, message: &str) -> Response {
    let body = if request.body.starts_with("Action=") {
        let error = format!("<Error><Type>Sender</Type><Code>{code}</Code><Message>{message}</Message></Error>");
        format!("<ErrorResponse>\n{error}\n<RequestId>1</RequestId></ErrorResponse>")
    } else {
        json!({ "__type": code, "message": message }).to_string()
    };
    (StatusCode::BAD_REQUEST, body).into_response()
}
