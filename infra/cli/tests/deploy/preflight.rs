//! The checks of the account, and the selection of worker limits.

use crate::fixture::Workstation;

const CHECKING_COMMANDS: [&str; 2] = ["deploy", "doctor --aws"];

#[tokio::test]
async fn missing_region_and_missing_credentials_are_reported() {
    let mut workstation = Workstation::new().await;
    workstation.environment.remove("AWS_REGION");
    workstation.environment.remove("HEADSYNC_ADMIN_TOKEN");
    workstation.remove_environment_credentials();
    for line in CHECKING_COMMANDS {
        workstation.assert_refused(line, &["FAIL  the AWS region", "--region"]).await;
        let expected = ["FAIL  the AWS credentials", "aws login"];
        workstation.assert_refused(&format!("{line} --region eu-west-1"), &expected).await;
    }
}

#[tokio::test]
async fn each_failed_check_names_its_cause_and_remedy() {
    for (operation, code, expected) in [
        ("GetCallerIdentity", "ExpiredToken", ["ExpiredToken", "Renew the credentials"]),
        ("DescribeType", "TypeNotFoundException", ["not available in eu-west-1", "Select another region"]),
        ("DescribeStacks", "AccessDenied", ["AccessDenied", "Allow cloudformation:DescribeStacks"]),
        ("account-settings", "AccessDeniedException", ["AccessDeniedException", "Allow lambda:GetAccountSettings"]),
    ] {
        let mut workstation = Workstation::new().await;
        workstation.environment.remove("HEADSYNC_ADMIN_TOKEN");
        workstation.aws.lock_state().errors.insert(operation, code);
        for line in CHECKING_COMMANDS {
            workstation.assert_refused(line, &expected).await;
        }
    }
}

#[tokio::test]
async fn permissions_that_only_the_checks_need_are_optional_if_limits_are_known() {
    let workstation = Workstation::new().await;
    workstation
        .aws
        .lock_state()
        .errors
        .extend([("DescribeType", "AccessDenied"), ("account-settings", "AccessDenied")]);
    let output = workstation.run_command("deploy --no-apply --set MaxWorkers=3 --set MaxRouteWorkers=2").await;
    assert_eq!(output.matches("were not checked").count(), 2, "{output}");
}

#[tokio::test]
async fn stack_that_cannot_be_updated_is_reported() {
    let workstation = Workstation::new().await;
    for (status, remedy) in [("ROLLBACK_COMPLETE", "sam delete"), ("UPDATE_IN_PROGRESS", "Wait until")] {
        workstation.aws.lock_state().stack_status = Some(status);
        workstation.assert_refused("deploy", &[status, remedy]).await;
    }
    workstation.aws.lock_state().stack_status = Some("REVIEW_IN_PROGRESS");
    workstation.run_command("deploy --no-apply").await;
}

#[tokio::test]
async fn worker_limits_leave_headroom_and_respect_explicit_and_previous_values() {
    let workstation = Workstation::new().await;
    for (concurrency, previous, options, (max_workers, max_route_workers), expected_note) in [
        (10, None, "", (2, 2), "has 10 concurrent executions"),
        (50, None, "", (20, 5), ""),
        (1000, None, "", (400, 100), ""),
        (30_000, None, "", (400, 100), ""),
        (1000, None, "--set MaxWorkers=497", (497, 2), ""),
        (1000, None, "--set MaxRouteWorkers=500", (200, 500), ""),
        (10, None, "--set MaxWorkers=0", (0, 6), "throttles the receiver"),
        (1000, Some(("7", "3")), "", (7, 3), "A new stack would get MaxWorkers=400"),
        (1000, Some(("7", "3")), "--set MaxRouteWorkers=9", (7, 9), ""),
        (10, Some(("400", "100")), "", (2, 2), "MaxWorkers=400 and MaxRouteWorkers=100, would have throttled"),
    ] {
        {
            let mut state = workstation.aws.lock_state();
            state.concurrency = concurrency;
            state.stack_status = previous.map(|_| "UPDATE_COMPLETE");
            state.stack_parameters =
                previous.iter().flat_map(|limits| [("MaxWorkers", limits.0), ("MaxRouteWorkers", limits.1)]).collect();
        }
        let output = workstation.run_command(&format!("deploy --no-apply {options}")).await;
        assert!(output.contains(expected_note), "{output}");
        assert_eq!(
            workstation.take_sam_parameters("deploy"),
            format!("Architecture=x86_64 MaxRouteWorkers={max_route_workers} MaxWorkers={max_workers}")
        );
    }
}

#[tokio::test]
async fn invalid_or_excessive_worker_limits_are_refused() {
    let workstation = Workstation::new().await;
    for (concurrency, options, expected) in [
        (10, "--set MaxWorkers=3", "can use 8 concurrent executions"),
        (9, "", "the account has 9 unreserved"),
        (1000, "--set MaxWorkers=1", "Lambda accepts 2 to 1000"),
        (1000, "--set MaxRouteWorkers=0", "Lambda accepts 2 to 1000"),
        (1000, "--set MaxWorkers=many", "MaxWorkers is \"many\""),
    ] {
        workstation.aws.lock_state().concurrency = concurrency;
        workstation.assert_refused(&format!("deploy {options}"), &[expected, "nothing was created"]).await;
    }
}

#[tokio::test]
async fn doctor_reports_deployed_limits_that_can_throttle_the_receiver() {
    let mut workstation = Workstation::new().await;
    workstation.environment.remove("HEADSYNC_ADMIN_TOKEN");
    {
        let mut state = workstation.aws.lock_state();
        state.concurrency = 10;
        state.stack_status = Some("CREATE_COMPLETE");
        state.stack_parameters = vec![("MaxWorkers", "400"), ("MaxRouteWorkers", "100")];
    }
    workstation.assert_refused("doctor --stack-name headsync", &["can use 900", "Service Quotas"]).await;
}
