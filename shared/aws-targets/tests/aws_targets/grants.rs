use headsync_aws_targets::Grants;
use headsync_config::Config;

use crate::fixture::parse_site;

/// `text` is the value of `variable`. The other parameters are empty.
fn create_grants(variable: &str, text: &str) -> Grants {
    let stack_arn = "arn:aws:cloudformation:eu-west-1:123456789012:stack/headsync/1";
    let variables = [("HEADSYNC_STACK_ARN", stack_arn), (variable, text)];
    Grants::from_variables(|name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into()))
        .unwrap()
}

#[test]
fn error_names_parameter_and_value_that_grant_each_kind() {
    let template = include_str!("../../../../template.yaml");
    for (target, parameter, variable, value) in [
        ("kind = 'eventbridge', bus = 'docs'", "EventBuses", "EVENT_BUSES", "docs"),
        (
            "kind = 'codebuild', project = 'docs', region = 'us-east-2'",
            "CodeBuildProjects",
            "CODE_BUILD_PROJECTS",
            "arn:aws:codebuild:us-east-2:123456789012:project/docs",
        ),
        (
            "kind = 'codepipeline', pipeline = 'docs'",
            "CodePipelines",
            "CODE_PIPELINES",
            "arn:aws:codepipeline:eu-west-1:123456789012:docs",
        ),
        (
            "kind = 'amplify', app_id = 'd1'",
            "AmplifyBranches",
            "AMPLIFY_BRANCHES",
            "arn:aws:amplify:eu-west-1:123456789012:apps/d1/branches/main",
        ),
        (
            "kind = 'stepfunctions', state_machine = 'arn:aws:states:eu-west-1:123456789012:stateMachine:docs'",
            "StateMachines",
            "STATE_MACHINES",
            "arn:aws:states:eu-west-1:123456789012:stateMachine:docs",
        ),
        (
            "kind = 'lambda', function = 'docs:live'",
            "LambdaFunctions",
            "LAMBDA_FUNCTIONS",
            "arn:aws:lambda:eu-west-1:123456789012:function:docs:live",
        ),
        (
            "kind = 'http', sigv4 = 'execute-api', url = 'https://abc.execute-api.us-east-2.amazonaws.com/live'",
            "HttpApis",
            "HTTP_APIS",
            "arn:aws:execute-api:us-east-2:123456789012:abc/*",
        ),
        (
            "kind = 'http', sigv4 = 'lambda', url = 'https://abc.lambda-url.us-east-2.on.aws/'",
            "FunctionUrls",
            "FUNCTION_URLS",
            "arn:aws:lambda:us-east-2:123456789012:function:NAME",
        ),
    ] {
        let variable = format!("HEADSYNC_{variable}");
        assert!(template.contains(&format!(" {variable}: !Ref {parameter}\n")), "{variable}");
        let site = parse_site(&format!("branch = 'main'\ntarget = {{ {target} }}")).unwrap();
        let expected =
            format!("site `docs`: the stack has no access to {value}: add it to the stack's `{parameter}` parameter");
        assert_eq!(create_grants(&variable, "").check_site(&site), Err(expected));
        let other_value = format!("x{}", value.replace("-1:", "-3:").replace("-2:", "-3:"));
        assert!(create_grants(&variable, &other_value).check_site(&site).is_err(), "{other_value}");
        assert_eq!(create_grants(&variable, &format!("{other_value},{value}")).check_site(&site), Ok(()));
    }
}

#[test]
fn wildcards_match_as_in_iam() {
    let api = "kind = 'http', sigv4 = 'execute-api', url = 'https://abc.execute-api.eu-west-1.amazonaws.com/'";
    let amplify = "kind = 'amplify', app_id = 'd1'";
    let alias = "kind = 'lambda', function = 'docs:live'";
    for (variable, pattern, target, is_granted) in [
        ("EVENT_BUSES", "ops,site-*", "kind = 'eventbridge', bus = 'site-docs'", true),
        ("EVENT_BUSES", "ops,site-*", "kind = 'eventbridge'", false),
        ("EVENT_BUSES", "a", "kind = 'eventbridge', bus = 'arn:aws:events:eu-west-1:123456789012:event-bus/a'", true),
        ("EVENT_BUSES", "*", "kind = 'eventbridge', bus = 'arn:aws:events:eu-west-1:999999999999:event-bus/a'", false),
        ("LAMBDA_FUNCTIONS", "arn:aws:lambda:*:123456789012:function:docs", alias, false),
        ("LAMBDA_FUNCTIONS", "arn:aws:lambda:*:123456789012:function:docs*", alias, true),
        ("AMPLIFY_BRANCHES", "arn:aws:amplify:eu-west-1:123456789012:apps/d1/branches/trunk", amplify, true),
        ("AMPLIFY_BRANCHES", "arn:aws:amplify:eu-west-1:123456789012:apps/d2/branches/*", amplify, false),
        ("HTTP_APIS", "arn:aws:execute-api:*:123456789012:*", api, true),
        ("HTTP_APIS", "arn:aws:execute-api:eu-west-1:123456789012:xyz/*", api, false),
    ] {
        let site = parse_site(&format!("target = {{ {target} }}")).unwrap();
        let result = create_grants(&format!("HEADSYNC_{variable}"), pattern).check_site(&site);
        assert_eq!(result.is_ok(), is_granted, "{pattern}: {result:?}");
    }
}

#[test]
fn bus_of_notification_must_be_granted() {
    let config = Config::parse("[[notification]]\nname = 'ops'\neventbridge.bus = 'alerts'").unwrap();
    let check_with = |text| create_grants("HEADSYNC_EVENT_BUSES", text).check_notification(&config.notifications[0]);
    assert_eq!(check_with("site-*,alerts"), Ok(()));
    assert!(check_with("site-*").unwrap_err().starts_with("notification `ops`: the stack has no access to alerts"));
}
