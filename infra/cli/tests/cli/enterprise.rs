//! The built command against the fake GitHub's Enterprise Server mode.

use headsync_fakes::{GitHub, wait_until};

use crate::app;
use crate::harness::{Project, TIMEOUT};

const WORKFLOW: &str = "target = { kind = 'github-workflow', workflow = 'deploy.yml' }\nretry.first_delay = '100ms'";

async fn create_project(version: (u32, u32)) -> Project {
    let mut project = Project::new().await;
    project.github.enable_enterprise_server(version);
    project
}

#[tokio::test]
async fn enterprise_server_is_swept_in_batches() {
    for version in GitHub::ENTERPRISE_VERSIONS {
        let mut project = create_project(version).await;
        project.write_config(&format!("{}{}", app::install_app(&project), project.format_site("fleet", "acme/*", "")));
        for number in 0..3 {
            project.github.create_repo(&format!("acme/r{number}"));
        }
        project.start_server().await;
        let are_adopted = async || project.run_json("status --state adopted").await.get(2).map(drop);
        wait_until("three adopted repos", TIMEOUT, are_adopted).await.unwrap();

        project.github.state().calls.clear();
        assert_eq!(project.run_json("sweep").await["checked"], 3);
        assert!(!project.github.state().calls.iter().any(|call| call.path.contains("/commits/")), "{version:?}");
        let lost_push = project.github.push(2, "main", "Lost").unwrap();
        project.run_command("sweep").await;
        project.wait_for_deploy(lost_push.sha()).await;
    }
}

async fn verify_failed_run_is_retried(version: (u32, u32)) {
    let mut project = create_project(version).await;
    project.github.create_repo("acme/docs");
    project.write_config(&project.format_site("docs", "acme/docs", WORKFLOW));
    project.start_server().await;
    for (index, conclusion) in ["failure", "success"].into_iter().enumerate() {
        let finish_run =
            async || project.github.state().writes.get_mut(index).map(|run| run.conclusion = Some(conclusion));
        wait_until("a dispatch", TIMEOUT, finish_run).await.unwrap_or_else(|_| panic!("{}", project.read_file("log")));
    }
    project.wait_until_live("docs", &project.github.first_commit).await;
    let state = project.github.state();
    assert_eq!(state.writes.len(), 2);
    assert_eq!(state.writes[0].body["return_run_details"] == true, version >= (3, 21));
}

#[tokio::test]
async fn enterprise_server_workflow_is_dispatched_polled_and_retried() {
    futures::future::join_all(GitHub::ENTERPRISE_VERSIONS.map(verify_failed_run_is_retried)).await;
}

#[tokio::test]
async fn enterprise_server_requires_webhook_addresses_for_only_github() {
    let mut project = create_project((3, 19)).await;
    project.github.create_repo("acme/docs");
    let tables = format!("[inbound]\nonly_github = true\n{}", project.format_site("docs", "acme/docs", ""));
    project.write_config(&tables);
    project.assert_fails("check", "webhook_addresses").await;

    project.write_config(&format!("webhook_addresses = ['192.0.2.0/24']\n{tables}"));
    project.start_server().await;
    project.run_command("sweep").await;
    assert_eq!(project.github.deliver(&project.github.push(1, "main", "Edit").unwrap()).await, 403);

    project.stop_server(rustix::process::Signal::TERM).await;
    project.write_config(&format!("webhook_addresses = ['127.0.0.1/32']\n{tables}"));
    project.start_server().await;
    project.run_command("sweep").await;
    project.push_and_deliver(1).await;
}
