//! The schema of each kind of `target`.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::values::{Duration, SecretReference, Template, TemplateOrSecret};

/// `execute-api` is API Gateway, and `lambda` is a function URL.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Sigv4Service {
    ExecuteApi,
    Lambda,
}

/// Where deploys are sent.
#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Target {
    /// Sends an HTTP request.
    #[schema(title = "HttpTarget")]
    Http {
        url: TemplateOrSecret,
        /// Signs each request, and is never sent. Required unless `sigv4` is set, or `url` or a header is a secret.
        secret: Option<SecretReference>,
        /// During a rotation, the key that `secret` replaces.
        previous_secret: Option<SecretReference>,
        /// Signs each request with headsync's AWS credentials. `url` must be a host of that service.
        sigv4: Option<Sigv4Service>,
        /// `POST`, `PUT`, `PATCH`, `GET` or `DELETE`, in any case.
        #[schema(required = false, default = "POST")]
        method: String,
        /// Additional request headers.
        #[schema(required = false)]
        headers: BTreeMap<String, TemplateOrSecret>,
        /// Replaces the default JSON payload.
        body: Option<Template>,
        /// Add `archive_url` to the payload: a short-lived URL of the commit's tar.gz.
        #[schema(required = false, default = false)]
        archive: bool,
        #[schema(required = false, default = "30s")]
        timeout: Duration,
    },
    /// Calls a deploy hook of Netlify, Vercel, Cloudflare or Render.
    #[schema(title = "HookTarget")]
    Hook {
        /// The hook's URL, which is a secret.
        url: SecretReference,
        #[schema(required = false, default = "30s")]
        timeout: Duration,
    },
    /// Dispatches a GitHub Actions workflow. The kind can also be written `github_workflow`.
    #[serde(rename = "github-workflow")]
    #[schema(title = "GitHubWorkflowTarget")]
    GitHubWorkflow {
        /// The workflow's file name or id.
        #[schema(examples("deploy.yml"))]
        workflow: String,
        /// The repo that has the workflow. Defaults to the site's repo.
        #[schema(examples("acme/deploy"))]
        repo: Option<String>,
        /// The branch or tag that the workflow file is read from. Required with `repo`.
        #[schema(examples("main"))]
        r#ref: Option<String>,
        /// At most 25 workflow inputs.
        #[schema(required = false, default = json!({ "sha": "{{sha}}" }))]
        inputs: BTreeMap<String, Template>,
    },
    /// Sends a `repository_dispatch` event to GitHub. The kind can also be written `repository-dispatch`.
    #[schema(title = "RepositoryDispatchTarget")]
    RepositoryDispatch {
        #[schema(required = false, default = "deploy", min_length = 1, max_length = 100)]
        event_type: String,
        /// The repo that receives the event. Defaults to the site's repo.
        #[schema(examples("acme/deploy"))]
        repo: Option<String>,
    },
    /// Triggers a GitLab pipeline.
    #[schema(title = "GitLabTarget")]
    Gitlab {
        #[schema(required = false, default = "https://gitlab.com")]
        url: String,
        /// The project's path or id.
        #[schema(examples("acme/docs"))]
        project: String,
        /// The branch or tag in GitLab that the pipeline runs on.
        #[schema(required = false, default = "main")]
        r#ref: String,
        /// Starts the pipeline.
        trigger_token: SecretReference,
        /// Required to poll or cancel the pipeline.
        api_token: Option<SecretReference>,
        /// Pipeline variables. Defaults to `HEADSYNC_SHA`, unless `inputs` is set.
        variables: Option<BTreeMap<String, Template>>,
        /// Pipeline inputs.
        #[schema(required = false)]
        inputs: BTreeMap<String, Template>,
        #[schema(required = false, default = "30s")]
        timeout: Duration,
    },
    /// Starts a Jenkins job.
    #[schema(title = "JenkinsTarget")]
    Jenkins {
        #[schema(examples("https://jenkins.example"))]
        url: String,
        /// The job's name, preceded by its Jenkins folders.
        #[schema(examples("web/docs"))]
        job: String,
        #[schema(examples("headsync"))]
        user: String,
        /// An API token of `user`.
        token: SecretReference,
        /// Build parameters.
        #[schema(required = false, default = json!({ "HEADSYNC_SHA": "{{sha}}" }))]
        parameters: BTreeMap<String, Template>,
        #[schema(required = false, default = "30s")]
        timeout: Duration,
    },
    /// Puts an event on an Amazon EventBridge bus.
    #[schema(title = "EventBridgeTarget")]
    Eventbridge {
        /// The bus's name or ARN.
        #[schema(required = false, default = "default")]
        bus: String,
        /// The event's source. It cannot start with `aws.`.
        #[schema(required = false, default = "headsync")]
        source: String,
        #[schema(required = false, default = "30s")]
        timeout: Duration,
    },
    /// Starts a build in AWS CodeBuild.
    #[schema(title = "CodeBuildTarget")]
    Codebuild {
        /// The project's name.
        #[schema(examples("docs"))]
        project: String,
        /// Defaults to headsync's own region.
        #[schema(examples("eu-west-1"))]
        region: Option<String>,
        /// The commit is the build's source version. If false, the buildspec must fetch the commit.
        #[schema(required = false, default = true)]
        checkout: bool,
        /// The build's environment variables.
        #[schema(required = false, default = json!({ "HEADSYNC_SHA": "{{sha}}" }))]
        env: BTreeMap<String, Template>,
        #[schema(required = false, default = "30s")]
        timeout: Duration,
    },
    /// Starts an execution in AWS CodePipeline.
    #[schema(title = "CodePipelineTarget")]
    Codepipeline {
        /// The pipeline's name.
        #[schema(examples("docs"))]
        pipeline: String,
        /// Defaults to headsync's own region.
        #[schema(examples("eu-west-1"))]
        region: Option<String>,
        /// The action whose revision is replaced by the commit.
        #[schema(required = false, default = "Source")]
        source_action: String,
        /// At most 50 pipeline variables.
        #[schema(required = false)]
        variables: BTreeMap<String, Template>,
        #[schema(required = false, default = "30s")]
        timeout: Duration,
    },
    /// Builds the head of the site's branch in AWS Amplify Hosting.
    #[schema(title = "AmplifyTarget")]
    Amplify {
        #[schema(examples("d1a2b3c4d5e6f7"))]
        app_id: String,
        /// Defaults to headsync's own region.
        #[schema(examples("eu-west-1"))]
        region: Option<String>,
        #[schema(required = false, default = "30s")]
        timeout: Duration,
    },
    /// Starts an execution in AWS Step Functions, with the payload as its input.
    #[schema(title = "StepFunctionsTarget")]
    Stepfunctions {
        /// An ARN, without a version or an alias.
        #[schema(examples("arn:aws:states:eu-west-1:123456789012:stateMachine:deploy"))]
        state_machine: String,
        /// The state machine is an Express workflow, so the call waits for its result.
        #[schema(required = false, default = false)]
        express: bool,
        #[schema(required = false, default = "30s")]
        timeout: Duration,
    },
    /// Invokes an AWS Lambda function, with the payload as its event.
    #[schema(title = "LambdaTarget")]
    Lambda {
        /// A name or an ARN, optionally with a version or an alias.
        #[schema(examples("deploy"))]
        function: String,
        /// The call only queues the event.
        #[schema(required = false, default = false)]
        asynchronous: bool,
        #[schema(required = false, default = "30s")]
        timeout: Duration,
    },
    /// Runs a program. Only `headsync serve` accepts it, and only if its configuration file has the same target.
    #[schema(title = "CommandTarget")]
    Command {
        /// The program and its arguments, run without a shell.
        #[schema(min_items = 1, examples("./deploy"))]
        argv: Vec<String>,
        /// Additional environment variables. This is the only way to pass a secret to the program.
        #[schema(required = false)]
        env: BTreeMap<String, TemplateOrSecret>,
        /// Give the program a clean tree of the commit, whose path is in `HEADSYNC_CHECKOUT`.
        #[schema(required = false, default = false)]
        checkout: bool,
        /// The account that runs the program. The server must run as root.
        #[schema(examples("deploy"))]
        user: Option<String>,
        #[schema(required = false, default = "10m")]
        timeout: Duration,
    },
}
