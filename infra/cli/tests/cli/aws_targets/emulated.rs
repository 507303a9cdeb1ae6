//! On the emulator, which has neither CodePipeline nor Amplify Hosting.

use std::collections::BTreeMap;

use crate::harness::{Project, get_tool_path};
use crate::stack::{apply_to_stack, lock_stack};

/// Runs `resources.py`, and returns its standard output.
async fn run_script(command: &str) -> Vec<u8> {
    let mut python = tokio::process::Command::new(get_tool_path("emulator/bin/python"));
    let output = python.args(["-c", include_str!("resources.py"), command]).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Each site is named after the state that it must reach.
async fn verify_sites(project: &Project, site_names: impl Iterator<Item = &String>) {
    for name in site_names {
        let expected_state = name.split('-').next().unwrap();
        let row = project.wait_for_state(name, expected_state).await;
        assert!(expected_state != "dead" || row["detail"].as_str().unwrap().contains("NoDiskSpace"), "{row}");
    }
}

fn write_sites(project: &Project, targets: &BTreeMap<String, String>) {
    project.github.create_repo("acme/native");
    let format_site = |(name, target): (&String, _)| {
        project.format_site(name, "acme/native", &format!("target = {{ {target} }}\nretry.attempts = 1"))
    };
    project.write_config(&targets.iter().map(format_site).collect::<String>());
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_and_server_deploy_to_aws_targets() {
    let (_lock, project) = lock_stack(7700).await;
    let targets: BTreeMap<String, String> = serde_json::from_slice(&run_script("create").await).unwrap();

    let mut server_project = Project::new().await;
    write_sites(&server_project, &targets);
    server_project.start_server().await;
    verify_sites(&server_project, targets.keys()).await;
    drop(server_project);

    write_sites(&project, &targets);
    project.assert_fails("apply", "function:native-fail: add it to the stack's `LambdaFunctions` parameter").await;
    run_script("grant").await;
    apply_to_stack(&project, "apply").await;
    verify_sites(&project, targets.keys()).await;

    let foreign_bus = "target = { kind = 'eventbridge', bus = 'arn:aws:events:us-east-1:999999999999:event-bus/a' }";
    project.write_config(&project.format_site("bus", "acme/native", foreign_bus));
    project.assert_fails("apply", "`EventBuses`").await;
    // Later tests count the stack's dead letters.
    project.write_config("");
    project.run_command("apply").await;
}
