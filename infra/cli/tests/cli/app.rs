//! headsync as a GitHub App.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::KeyPair as _;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use headsync_fakes::{Installation, Webhook, wait_until};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Project, TIMEOUT};

/// Installs an App on the account `acme`, and returns the `[github]` keys that authenticate as that App.
pub fn install_app(project: &Project) -> &'static str {
    let format_pem = |label: &str, der: &[u8]| {
        format!("-----BEGIN {label}-----\r\n{}\r\n-----END {label}-----\r\n", BASE64_STANDARD.encode(der))
    };
    let key = KeyPair::generate(KeySize::Rsa2048).unwrap();
    // GitHub issues PKCS#1, which is PKCS#8 without its 26-byte header.
    project.write_file("app.pem", &format_pem("RSA PRIVATE KEY", &key.as_der().unwrap().as_ref()[26..]));
    let mut state = project.github.state();
    state.app_public_key = Some(format_pem("RSA PUBLIC KEY", key.public_key().as_ref()));
    state.installations.insert(5, Installation { account: "acme".into(), suspended: false });
    "app_id = 12\nprivate_key = { file = 'app.pem' }\n"
}

/// Verifies that the site `fleet` adopts 1,000 repos, sweeps them in at most 20 requests, and finds a lost push.
pub async fn verify_fleet_sweep(project: &Project, repo_count: usize) {
    let are_all_adopted = async || {
        let rows = project.run_json("status fleet").await;
        (rows.as_array().unwrap().iter().filter(|row| row["state"] == "adopted").count() == repo_count).then_some(())
    };
    // The emulator is one thread, and shares the machine with the other tests.
    wait_until("every repo to be adopted", 9 * TIMEOUT, are_all_adopted).await.unwrap();
    let report = project.run_json("sweep").await;
    assert!(
        report["checked"] == repo_count && report["changed"] == 0 && report["requests"].as_u64().unwrap() <= 20,
        "{report}"
    );
    assert!(project.get_site_requests("fleet").is_empty());

    let repo_id = *project.github.state().repos.keys().next_back().unwrap();
    let lost_push = project.github.push(repo_id, "main", "Lost").unwrap();
    project.run_command("sweep").await;
    // The push is enqueued behind the remaining messages of the adoption.
    let find_request = async || project.get_site_requests("fleet").pop();
    assert_eq!(wait_until("the deploy", 3 * TIMEOUT, find_request).await.unwrap().sha(), lost_push.sha());
    assert_eq!(project.get_site_requests("fleet").len(), 1);
}

#[tokio::test]
async fn server_sweeps_1000_repos_with_one_encrypted_token() {
    let mut project = Project::new().await;
    project.write_config(&format!("{}{}", install_app(&project), project.format_site("fleet", "acme/*", "")));
    for number in 0..1000 {
        project.github.create_repo(&format!("acme/r{number}"));
    }
    project.start_server().await;
    verify_fleet_sweep(&project, 1000).await;
    let installation = &project.run_json("status --installations").await[0];
    assert_eq!(
        [&installation["account"], &installation["repos"], &installation["staleness_bound_s"]],
        [&json!("acme"), &json!(1000), &json!(60)]
    );

    project.stop_server(Signal::TERM).await;
    let database = std::fs::read(project.directory.path().join("data/headsync.db")).unwrap();
    assert!(!String::from_utf8_lossy(&database).contains("ghs_5_"));
    project.start_server().await;
    project.run_command("sweep").await;
    assert_eq!(project.github.state().tokens.len(), 1);
}

#[tokio::test]
async fn failed_delivery_is_redelivered_and_suspension_updates_site_state() {
    let mut project = Project::new().await;
    project.write_config(&format!("{}{}", install_app(&project), project.format_site("docs", "acme/docs", "")));
    let repo_id = project.github.create_repo("acme/docs");
    project.start_server().await;
    project.wait_for_state("docs", "live").await;

    let failed_push = project.github.push(repo_id, "main", "Edit").unwrap();
    project.github.fail_to_deliver(&failed_push);
    assert_eq!(project.run_json("sweep").await["redelivered"], 1);
    project.wait_until_live("docs", failed_push.sha()).await;
    assert_eq!(project.run_json("sweep").await["redelivered"], 0);

    for (suspended, state) in [(true, "unreachable"), (false, "live")] {
        project.github.state().installations.get_mut(&5).unwrap().suspended = suspended;
        assert_eq!(
            project.github.deliver(&Webhook::new("installation", json!({ "installation": { "id": 5 } }))).await,
            202
        );
        project.wait_for_state("docs", state).await;
    }
}
