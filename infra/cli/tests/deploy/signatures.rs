//! IAM authentication of the admin URL.

use serde_json::Value;
use tokio::process::Command;

use crate::fixture::{Workstation, get_python_path};
use crate::mock_aws::ADMIN_TOKEN;

async fn create_workstation() -> Workstation {
    let mut workstation = Workstation::new().await;
    workstation.aws.lock_state().stack_parameters = vec![("AdminAuth", "iam")];
    workstation.start_server().await;
    workstation
}

#[tokio::test]
async fn botocore_verifies_the_signature_of_each_admin_request() {
    let mut workstation = create_workstation().await;
    let admin_url = workstation.aws.get_admin_url();
    let output = workstation.run_command("deploy --set AdminAuth=iam").await;
    assert!(output.contains(&format!("export HEADSYNC_SIGV4_URL={admin_url}\n")), "{output}");

    workstation.environment.insert("HEADSYNC_SIGV4_URL", admin_url);
    for line in ["status", "doctor", "token create ci --role viewer", "token revoke ci", "export all.jsonl"] {
        workstation.run_command(line).await;
    }
    // The server reports an unknown site, so it has accepted the token.
    let output = workstation.run_with_exit_code("history 'a b+é%:' --repo 'a/* ~+&='", 1).await;
    assert!(output.contains("site"), "{output}");

    let requests = workstation.aws.list_requests("admin");
    assert!(requests.iter().all(|request| request.headers["x-headsync-token"] == ADMIN_TOKEN));
    assert!(requests.last().unwrap().url.contains("repo=a%2F%2A%20~%2B%26%3D"));
    workstation.write_file("requests.json", &serde_json::to_string(&requests).unwrap());
    let mut python = Command::new(get_python_path());
    python.args(["-c", include_str!("verify_signatures.py")]).arg(workstation.get_path("requests.json"));
    assert!(python.status().await.unwrap().success());
}

#[tokio::test]
async fn only_the_url_that_the_user_named_gets_a_signature() {
    let mut workstation = create_workstation().await;
    let admin_url = workstation.aws.get_admin_url();
    let remedy = format!("set HEADSYNC_SIGV4_URL={admin_url}");
    workstation.assert_refused("status", &["403", &remedy]).await;
    workstation.environment.insert("HEADSYNC_SIGV4_URL", format!("{}/other", workstation.aws.url));
    workstation.assert_refused("status", &["403", &remedy]).await;
    let output = workstation.run_with_exit_code(&format!("deploy --admin-url {admin_url}"), 1).await;
    assert!(output.contains("the stack is deployed") && output.contains(&remedy), "{output}");

    let requests = workstation.aws.list_requests("admin");
    assert_eq!(requests.len(), 3);
    for request in requests {
        assert_eq!(request.headers["authorization"], format!("Bearer {ADMIN_TOKEN}"));
        assert!(!request.headers.keys().any(|name| name.starts_with("x-amz")));
    }
}

#[tokio::test]
async fn refusal_of_a_signed_request_names_the_remedy_and_no_credential() {
    let mut workstation = create_workstation().await;
    workstation.environment.insert("HEADSYNC_SIGV4_URL", workstation.aws.get_admin_url());
    for (code, remedy) in [("AccessDeniedException", "AdminAccessPolicy"), ("InvalidSignatureException", "clock")] {
        workstation.aws.lock_state().errors.insert("admin", code);
        assert!(!workstation.assert_refused("status", &[code, remedy]).await.contains("canary"));
    }
}

#[tokio::test]
async fn token_header_authenticates_api_and_console_and_is_described() {
    let workstation = create_workstation().await;
    let server_url = workstation.aws.lock_state().server_url.clone();
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let send_request = async |path: &str, token: &str| {
        let request = client.get(format!("{server_url}{path}")).header("authorization", "AWS4-HMAC-SHA256 signature");
        request.header("X-Headsync-Token", token).send().await.unwrap()
    };
    for path in ["/api/info", "/metrics", "/"] {
        assert_eq!(send_request(path, ADMIN_TOKEN).await.status(), 200, "{path}");
        for token in ["wrong", ""] {
            assert!(!send_request(path, token).await.status().is_success(), "{path}");
        }
    }
    let document: Value = serde_json::from_str(headsync_http::get_openapi_document()).unwrap();
    assert_eq!(document["components"]["securitySchemes"]["tokenHeader"]["name"], "X-Headsync-Token");
    assert_eq!(document["security"][1]["tokenHeader"], serde_json::json!([]));
}
