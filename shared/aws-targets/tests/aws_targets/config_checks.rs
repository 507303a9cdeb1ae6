//! What each kind refuses in a configuration.

use crate::fixture::parse_site;

const CODEBUILD: &str = "kind = 'codebuild', project = 'docs'";
const CODEPIPELINE: &str = "kind = 'codepipeline', pipeline = 'docs'";
const AMPLIFY: &str = "kind = 'amplify', app_id = 'd1abc'";
const STEPFUNCTIONS: &str =
    "kind = 'stepfunctions', state_machine = 'arn:aws:states:eu-west-1:123456789012:stateMachine:deploy'";
const LAMBDA: &str = "kind = 'lambda', function = 'deploy'";

const PREVIEW_VARIABLES: &str = "{ TYPE = '{{type}}', PR = '{{pull_request}}' }";
const ENTITY: &str = "entity = [{ kind = 'page', paths = ['{name}.md'] }]";

pub fn check_site(target: &str, keys: &str) -> Result<(), String> {
    let site = format!("[github]\n[[site]]\nname = 'docs'\nrepo = 'acme/docs'\ntarget = {{ {target} }}\n{keys}");
    headsync_config::Config::parse(&site).map(drop).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(target: &str, keys: &str, cause: &str) {
    let error = check_site(target, keys).unwrap_err();
    assert!(error.contains(cause), "{target}: {error}");
}

#[test]
fn malformed_resource_is_refused() {
    for (target, cause) in [
        ("kind = 'codebuild', project = 'arn:aws:codebuild:eu-west-1:123456789012:project/a'", "not its ARN"),
        ("kind = 'codebuild', project = 'docs', region = 'example.com/'", "`region` must be"),
        ("kind = 'codebuild', project = 'docs', env.CODEBUILD_A = ''", "CODEBUILD_"),
        ("kind = 'codepipeline', pipeline = ''", "`pipeline` must be"),
        ("kind = 'codepipeline', pipeline = 'docs', variables.'a b' = ''", "in `variables`"),
        ("kind = 'amplify', app_id = '..'", "`app_id` must be"),
        ("kind = 'stepfunctions', state_machine = 'deploy'", "must be an ARN"),
        (&STEPFUNCTIONS.replace(":deploy", ":deploy:live"), "without a version or an alias"),
        ("kind = 'lambda', function = '..'", "`function` must be"),
        ("kind = 'lambda', function = 'arn:aws:sqs:eu-west-1:123456789012:queue'", "`function` must be"),
    ] {
        assert_refused(target, "", cause);
    }
}

#[test]
fn policy_needs_exact_commit() {
    for keys in ["tag = 'v*'", "require.approval = true", "auto_rollback = true"] {
        for target in [CODEBUILD, CODEPIPELINE, STEPFUNCTIONS, LAMBDA] {
            check_site(target, keys).unwrap();
        }
        assert_refused(AMPLIFY, keys, "builds the head of the branch");
        assert_refused(&format!("{CODEBUILD}, checkout = false, env = {{}}"), keys, "builds the head of the branch");
    }
    assert!(!parse_site(&format!("target = {{ {AMPLIFY} }}")).unwrap().target.builds_exact_commit());
}

#[test]
fn previews_never_use_resource_of_production_by_default() {
    let format_preview = |target: &str| format!("previews = true\npreview.target = {{ {target} }}");
    for (target, variables_key) in [(CODEBUILD, "env"), (CODEPIPELINE, "variables")] {
        let target_with_variables = format!("{target}, {variables_key} = {PREVIEW_VARIABLES}");
        assert_refused(&target_with_variables, "previews = true", "role of production");
        assert_refused(target, &format_preview(&target_with_variables), "role of production");
        assert_refused(target, &format_preview(&target.replace("docs", "previews")), "{{pull_request}}");
        check_site(target, &format_preview(&target_with_variables.replace("docs", "previews"))).unwrap();
        check_site(&target_with_variables, "previews = 'only'").unwrap();
    }
    for target in [STEPFUNCTIONS, LAMBDA] {
        assert_refused(target, "previews = true", "needs a `preview.target`");
        check_site(target, &format_preview(target)).unwrap();
    }
    assert_refused(AMPLIFY, "previews = 'only'", "cannot deploy a preview");
    check_site(AMPLIFY, &format_preview(LAMBDA)).unwrap();
}

#[test]
fn codebuild_example_cannot_publish_pull_request_over_production() {
    let readme = include_str!("../../../../infra/examples/codebuild/README.md");
    let site = readme.split_once("```toml\n").unwrap().1.split_once("```").unwrap().0;
    headsync_config::Config::parse(&format!("[github]\n{site}")).unwrap();
    let error = headsync_config::Config::parse(&format!("[github]\n{site}previews = true")).unwrap_err();
    assert!(error.to_string().contains("role of production"), "{error}");
}

#[test]
fn sync_needs_result_in_response() {
    check_site(LAMBDA, ENTITY).unwrap();
    check_site(&format!("{STEPFUNCTIONS}, express = true"), ENTITY).unwrap();
    let keys = format!("{ENTITY}\nconfirm.by = 'response'");
    assert_refused(&format!("{LAMBDA}, asynchronous = true"), &keys, "remove `asynchronous`");
    assert_refused(STEPFUNCTIONS, &keys, "`express = true`");
    for target in [CODEBUILD, CODEPIPELINE, AMPLIFY] {
        assert_refused(target, &keys, "cannot sync entities");
    }
}

#[test]
fn confirmation_needs_run_or_callback_url() {
    assert_refused(LAMBDA, "confirm.by = 'run'", "has no run");
    assert_refused(&format!("{STEPFUNCTIONS}, express = true"), "confirm.by = 'run'", "has no run");
    assert_refused(AMPLIFY, "confirm.by = 'callback'", "cannot be given a callback URL");
    assert_refused(CODEBUILD, "confirm.by = 'callback'", "pass {{callback_url}}");
}
