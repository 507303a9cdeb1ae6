//! The sessions of the page.

use super::client::{BrowserSession, build_form_request, create_token};
use crate::harness::{ADMIN_TOKEN, Project};

#[tokio::test]
async fn session_ends_on_sign_out_and_on_revocation() {
    let project = Project::start_with_docs_site("").await;
    let token = create_token(&project, "alice --role operator").await;
    let first = BrowserSession::sign_in(&project, &token).await;
    let second = BrowserSession::sign_in(&project, &token).await;

    let mismatched = BrowserSession { cookie: first.cookie.clone(), csrf_token: second.csrf_token.clone() };
    assert_eq!(mismatched.submit_action(&project, "pause", "docs").await, 403);
    assert_eq!(mismatched.submit_action(&project, "sign-out", "").await, 403);
    assert_eq!(first.submit_action(&project, "sign-out", "").await, 303);
    assert_eq!([first.get_status(&project).await, first.submit_action(&project, "pause", "docs").await], [401, 401]);
    assert_eq!(project.run_json("status docs").await[0]["state"], "live");

    assert_eq!(second.submit_action(&project, "pause", "docs").await, 303);
    assert_eq!(project.run_json("status docs").await[0]["hold"]["by"], "alice");
    let entry = &project.run_json("audit").await[0];
    assert_eq!([&entry["actor"], &entry["via"], &entry["parameters"]["site"]], ["alice", "page", "docs"]);

    project.run_command("token revoke alice").await;
    assert_eq!(second.get_status(&project).await, 401);
    create_token(&project, "alice --role admin").await;
    assert_eq!(second.get_status(&project).await, 401);
}

#[tokio::test]
async fn servers_with_the_same_admin_token_have_separate_sessions() {
    let (first, second) = tokio::join!(Project::start_with_docs_site(""), Project::start_with_docs_site(""));
    let first_session = BrowserSession::sign_in(&first, ADMIN_TOKEN).await;
    let second_session = BrowserSession::sign_in(&second, ADMIN_TOKEN).await;
    let (first_name, first_secret) = first_session.cookie.split_once('=').unwrap();
    let (second_name, _) = second_session.cookie.split_once('=').unwrap();
    assert_ne!(first_name, second_name);
    let renamed = BrowserSession { cookie: format!("{second_name}={first_secret}"), csrf_token: String::new() };
    assert_eq!(renamed.get_status(&second).await, 401);

    let request = build_form_request(&first, "/sign-in", &[("token", ADMIN_TOKEN)]);
    let response = request.header("sec-fetch-site", "cross-site").send().await.unwrap();
    let mut cookies = response.headers().get_all("set-cookie").iter();
    assert!(!cookies.any(|cookie| cookie.as_bytes().starts_with(first_name.as_bytes())));
}
