//! Each method of signing in, and the selection of the region and the profile.

use aws_lc_rs::digest::{Algorithm, SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use serde_json::json;

use crate::fixture::Workstation;
use crate::mock_aws::SSO_TOKEN;

const FUTURE: &str = "2099-01-01T00:00:00Z";
const LOGIN_SESSION: &str = "arn:aws:iam::000000000000:user/alice";

/// Writes the profiles `sso`, `process` and `login`. Each has its name as its access key.
async fn create_workstation() -> Workstation {
    let workstation = Workstation::new().await;
    workstation.write_file(
        ".aws/config",
        &format!(
            "[profile sso]\nregion = us-west-2\nsso_session = company\nsso_account_id = 000000000000\n\
             sso_role_name = Admin\n\
             [sso-session company]\nsso_region = us-east-1\nsso_start_url = https://sso.invalid/start\n\
             [profile process]\nregion = us-west-2\ncredential_process = sh process.sh\n\
             [profile login]\nregion = us-west-2\nlogin_session = {LOGIN_SESSION}\n"
        ),
    );
    write_sso_token(&workstation, FUTURE);
    let credentials = json!({ "Version": 1, "AccessKeyId": "process", "SecretAccessKey": "secret" });
    workstation.write_file("process.sh", &format!("touch process-ran; echo '{credentials}'"));
    let login_token = json!({
        "accessToken": {
            "accessKeyId": "login", "secretAccessKey": "secret", "sessionToken": "session",
            "accountId": "000000000000", "expiresAt": FUTURE,
        },
        "refreshToken": "unused", "clientId": "unused", "dpopKey": "unused",
    });
    workstation.write_file(&format_cache_path("login", &SHA256, LOGIN_SESSION), &login_token.to_string());
    workstation
}

fn write_sso_token(workstation: &Workstation, expires_at: &str) {
    let token = json!({ "accessToken": SSO_TOKEN, "expiresAt": expires_at });
    workstation.write_file(&format_cache_path("sso", &SHA1_FOR_LEGACY_USE_ONLY, "company"), &token.to_string());
}

fn format_cache_path(method: &str, algorithm: &'static Algorithm, session: &str) -> String {
    format!(".aws/{method}/cache/{}.json", hex::encode(digest(algorithm, session.as_bytes())))
}

/// Asserts that SAM and every signed request used `expected`, which is `ACCESS_KEY/REGION`.
fn assert_identity(workstation: &Workstation, expected: &str) {
    assert_eq!(workstation.read_sam_evaluation()["identities"], json!([expected, expected]));
    for request in &workstation.aws.lock_state().requests {
        if let Some((_, scope)) = request.headers.get("authorization").and_then(|text| text.split_once("Credential=")) {
            let scope: Vec<_> = scope.split('/').collect();
            assert_eq!(format!("{}/{}", scope[0], scope[2]), expected, "{}", request.operation);
        }
    }
}

async fn verify_serve_and_deploy(profile: &str) {
    let mut workstation = create_workstation().await;
    workstation.remove_environment_credentials();
    workstation.environment.remove("AWS_REGION");
    workstation.environment.insert("AWS_PROFILE", profile.into());
    workstation.enable_sam_evaluation();
    workstation.write_file("headsync.toml", "[admin]\ntoken.ssm = '/token'");
    workstation.start_server().await;

    // The server accepts the stack's token only if it has read the same value from Parameter Store.
    assert!(workstation.run_command("deploy").await.contains("still version 1"));
    assert!(!workstation.aws.list_requests("GetParameter").is_empty());
    assert_identity(&workstation, &format!("{profile}/us-west-2"));
}

#[tokio::test]
async fn serve_and_deploy_work_with_sso_profile() {
    verify_serve_and_deploy("sso").await;
}

#[tokio::test]
async fn serve_and_deploy_work_with_credential_process() {
    verify_serve_and_deploy("process").await;
}

#[tokio::test]
async fn serve_and_deploy_work_with_login_profile() {
    verify_serve_and_deploy("login").await;
}

#[tokio::test]
async fn profile_option_overrides_environment_keys_and_aws_region_overrides_profile() {
    let mut workstation = create_workstation().await;
    workstation.environment.insert("AWS_DEFAULT_PROFILE", "login".into());
    workstation.environment.insert("AWS_DEFAULT_REGION", "sa-east-1".into());
    workstation.enable_sam_evaluation();
    let output = workstation.run_command("deploy --no-apply --profile sso").await;
    assert!(output.contains("get-secret-value --region eu-west-1 --profile sso "), "{output}");
    assert_identity(&workstation, "sso/eu-west-1");
}

#[tokio::test]
async fn region_option_overrides_environment_and_legacy_profile_variable_is_used() {
    let mut workstation = create_workstation().await;
    workstation.remove_environment_credentials();
    workstation.environment.insert("AWS_DEFAULT_PROFILE", "process".into());
    workstation.enable_sam_evaluation();
    workstation.run_command("deploy --no-apply --region ap-south-1").await;
    assert_identity(&workstation, "process/ap-south-1");
}

#[tokio::test]
async fn expired_sso_session_and_unknown_profile_are_reported_before_sam_runs() {
    let workstation = create_workstation().await;
    write_sso_token(&workstation, "2020-01-01T00:00:00Z");
    workstation
        .assert_refused("deploy --profile sso", &["FAIL  the AWS credentials", "expired", "aws sso login"])
        .await;
    workstation.assert_refused("deploy --profile missing", &["FAIL  the AWS credentials", "missing"]).await;
    assert!(workstation.aws.lock_state().requests.is_empty());
}

#[tokio::test]
async fn doctor_searches_for_credentials_only_if_asked_to_check_aws() {
    let mut workstation = create_workstation().await;
    workstation.remove_environment_credentials();
    workstation.environment.insert("AWS_PROFILE", "process".into());
    workstation.start_server().await;
    workstation.run_command("doctor").await;
    assert!(!workstation.get_path("process-ran").exists());
    assert!(workstation.aws.lock_state().requests.iter().all(|request| request.operation == "admin"));

    assert!(workstation.run_command("doctor --aws").await.contains("The stack headsync does not exist"));
    assert!(workstation.get_path("process-ran").exists());
}
