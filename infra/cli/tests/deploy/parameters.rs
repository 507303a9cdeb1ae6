//! The parameters that SAM receives.

use crate::fixture::Workstation;

#[tokio::test]
async fn sam_reads_each_value_unchanged() {
    let values = [
        "",
        " two  words, a comma ",
        "a MaxWorkers=1",
        "ParameterKey=MaxWorkers,ParameterValue=1",
        "\"quoted\"",
        "'\"both\"'",
        "\"",
        r#"\" \' \  \\" \"#,
        "line\r\n\"\"\"\n'''\n",
        "file://é\u{2028}\t$(true)",
    ];
    let mut workstation = Workstation::new().await;
    workstation.enable_sam_evaluation();
    let declarations: String = (0..values.len()).map(|index| format!("  P{index}: {{ Type: String }}\n")).collect();
    workstation.write_file("template.yaml", &format!("Parameters:\n{declarations}"));
    let options = values.iter().enumerate().map(|(index, value)| format!("--set=P{index}={value}"));
    let options = shlex::try_join(options.collect::<Vec<_>>().iter().map(String::as_str)).unwrap();
    workstation.run_command(&format!("deploy --no-apply {options}")).await;

    let parameters = &workstation.read_sam_evaluation()["parameters"];
    for (index, expected) in values.into_iter().enumerate() {
        assert_eq!(parameters[format!("P{index}")], expected);
    }
    assert_eq!(parameters["MaxWorkers"], "400");
}

#[tokio::test]
async fn update_builds_for_the_previous_architecture_and_overrides_no_other_parameter() {
    let workstation = Workstation::new().await;
    workstation.aws.lock_state().stack_status = Some("UPDATE_COMPLETE");
    workstation.aws.lock_state().stack_parameters =
        vec![("Architecture", "arm64"), ("Size", "large"), ("AlarmEmail", "")];
    workstation.assert_refused("deploy", &["Architecture is arm64", "use a checkout"]).await;

    workstation.write_file("Cargo.toml", "");
    workstation.run_command("deploy --no-apply").await;
    for subcommand in ["build", "deploy"] {
        assert_eq!(
            workstation.take_sam_parameters(subcommand),
            "Architecture=arm64 MaxRouteWorkers=100 MaxWorkers=400"
        );
    }
}

#[tokio::test]
async fn invalid_arguments_and_missing_tools_are_reported_before_any_request() {
    let mut workstation = Workstation::new().await;
    workstation.assert_refused("deploy --set MaxWorker=2", &["no parameter \"MaxWorker\"", "MaxWorkers"]).await;
    assert!(workstation.run_with_exit_code("deploy --set Size", 2).await.contains("expected NAME=VALUE"));
    assert!(workstation.run_with_exit_code("deploy --stack-name my_stack", 2).await.contains("hyphens"));

    workstation.environment.insert("PATH", workstation.get_path("").display().to_string());
    workstation.write_file("Cargo.toml", "");
    std::fs::remove_file(workstation.get_path("cargo-lambda")).unwrap();
    workstation.assert_refused("deploy", &["pip install cargo-lambda"]).await;
    assert!(workstation.aws.lock_state().requests.is_empty());
}
