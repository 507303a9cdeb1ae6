//! Commands that need no running server.

use std::os::unix::fs::PermissionsExt;

use crate::harness::Project;

#[tokio::test]
async fn demo_completes_all_five_scenarios() {
    assert!(Project::new().await.run_command("demo").await.contains("All five happened"));
}

#[tokio::test]
async fn init_writes_valid_config_with_private_secrets_and_never_overwrites() {
    let project = Project::new().await;
    project.run_command("init --repo Acme/docs --target http://127.0.0.1:9/deploy").await;
    assert_eq!(project.run_command("check").await, "headsync.toml is valid, with 1 site.\n");
    let secrets = ["webhook", "admin-token", "deploy-docs"].map(|name| format!("secrets/{name}"));
    for name in &secrets {
        assert_eq!(project.directory.path().join(name).metadata().unwrap().permissions().mode() & 0o077, 0);
        assert!(
            project.read_file(name).len() > 40
                && !project.read_file("headsync.toml").contains(project.read_file(name).trim())
        );
    }
    assert_ne!(project.read_file(&secrets[0]), project.read_file(&secrets[1]));
    project.assert_fails("init", "exists already").await;
}

#[tokio::test]
async fn check_and_serve_reject_missing_or_empty_secret() {
    let project = Project::new().await;
    project.assert_fails("check", "cannot read headsync.toml").await;
    project.write_file("empty", "\n");
    for (secret, cause) in [("{ env = 'UNSET' }", "{ env = \"UNSET\" } is not set"), ("{ file = 'empty' }", "is empty")]
    {
        project.write_config(&format!("token = {secret}"));
        project.assert_fails("check", cause).await;
        project.assert_fails("serve --listen 127.0.0.1:0", cause).await;
    }
    project.write_config("app_id = 1\nprivate_key = { env = 'GITHUB_TOKEN' }");
    project.assert_fails("check", "is not in PEM form").await;
}

#[tokio::test]
async fn check_does_not_read_destination_stored_on_aws() {
    let project = Project::new().await;
    project.write_config("[call]\ntoken.env = 'DEPLOY_SECRET'\ndestinations.docs.ssm = '/nowhere'");
    assert!(project.run_command("check").await.contains("What it names on AWS is checked by"));
}

#[tokio::test]
async fn usage_errors_exit_2_and_other_failures_1() {
    let project = Project::new().await;
    for line in ["dead retry", "dead retry x --all", "nonsense", "simulate --runs 0"] {
        assert_eq!(project.run_unchecked(line).await.status.code(), Some(2), "{line}");
    }
    project.assert_fails("status", "cannot reach headsync").await;
    project.assert_fails("status --url http://headsync.invalid", "would expose the admin token").await;
}

#[tokio::test]
async fn simulate_prints_results_and_writes_chart() {
    let project = Project::new().await;
    let results = project.run_json("simulate --seed 3 --svg chart.svg").await;
    let get_stale_minutes = |policy: &str| results["policies"][policy]["stale_repo_minutes"].as_f64().unwrap();
    assert!(["no_loss", "headsync", "reference", "webhooks_only"].map(get_stale_minutes).is_sorted());
    assert_eq!((&results["violations"], project.read_file("chart.svg").matches("<polyline").count()), (&0.into(), 4));
    project.assert_fails("simulate --scenario chaos --without due-index", "a guarantee was violated").await;
}
