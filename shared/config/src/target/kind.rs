//! The kinds of target, their capabilities, and the descriptions that identify a target across configurations.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use strum::IntoStaticStr;

use crate::http_url::parse_http_url;
use crate::repo::RepoSpec;
use crate::secret::{Secret, TemplateOrSecret};
use crate::target::aws::{AmplifyTarget, CodeBuildTarget, CodePipelineTarget, LambdaTarget, StepFunctionsTarget};
use crate::target::ci::{DispatchTarget, GitLabTarget, JenkinsTarget, WorkflowTarget};
use crate::target::command::CommandTarget;
use crate::target::eventbridge::EventBridgeTarget;
use crate::target::http::{HookTarget, HttpTarget};
use crate::template::{Escaping, Template};
use crate::variable::Variable;

/// Allows two attempts, each of which creates an access token and sends a request.
const GITHUB_TIMEOUT: Duration = Duration::from_secs(50);

/// The largest variants are boxed, because a process may hold 100,000 targets.
#[derive(Clone, Debug, PartialEq, Deserialize, IntoStaticStr)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Target {
    Http(HttpTarget),
    Hook(HookTarget),
    #[serde(rename = "github-workflow", alias = "github_workflow")]
    #[strum(serialize = "github-workflow")]
    Workflow(WorkflowTarget),
    #[serde(alias = "repository-dispatch")]
    RepositoryDispatch(DispatchTarget),
    Gitlab(Box<GitLabTarget>),
    Jenkins(Box<JenkinsTarget>),
    Eventbridge(EventBridgeTarget),
    Command(CommandTarget),
    Codebuild(CodeBuildTarget),
    Codepipeline(CodePipelineTarget),
    Amplify(AmplifyTarget),
    Stepfunctions(StepFunctionsTarget),
    Lambda(LambdaTarget),
}

impl Target {
    pub fn get_kind_name(&self) -> &'static str {
        self.into()
    }

    /// Returns the timeout of one call.
    pub fn get_timeout(&self) -> Duration {
        match self {
            Self::Http(HttpTarget { timeout, .. })
            | Self::Hook(HookTarget { timeout, .. })
            | Self::Eventbridge(EventBridgeTarget { timeout, .. })
            | Self::Codebuild(CodeBuildTarget { timeout, .. })
            | Self::Codepipeline(CodePipelineTarget { timeout, .. })
            | Self::Amplify(AmplifyTarget { timeout, .. })
            | Self::Stepfunctions(StepFunctionsTarget { timeout, .. })
            | Self::Lambda(LambdaTarget { timeout, .. })
            | Self::Command(CommandTarget { timeout, .. }) => *timeout,
            Self::Gitlab(target) => target.timeout,
            Self::Jenkins(target) => target.timeout,
            Self::Workflow(_) | Self::RepositoryDispatch(_) => GITHUB_TIMEOUT,
        }
    }

    pub fn is_command(&self) -> bool {
        matches!(self, Self::Command(_))
    }

    /// Whether each call passes `archive_url`.
    pub fn has_archive(&self) -> bool {
        matches!(self, Self::Http(HttpTarget { archive: true, .. }))
    }

    /// Whether the target builds the requested commit, rather than the branch's current head.
    pub fn builds_exact_commit(&self) -> bool {
        self.receives_variable(Variable::Sha) || self.has_archive()
    }

    /// Whether the target's runs can be polled and cancelled.
    pub fn has_runs(&self) -> bool {
        match self {
            Self::Gitlab(target) => target.api_token.is_some(),
            Self::Stepfunctions(target) => !target.express,
            Self::Workflow(_) | Self::Jenkins(_) | Self::Codebuild(_) | Self::Codepipeline(_) | Self::Amplify(_) => {
                true
            }
            _ => false,
        }
    }

    /// Whether a call passes the value of `variable` to the builder.
    pub fn receives_variable(&self, variable: Variable) -> bool {
        let uses_variable = |template: &Template| template.uses_variable(variable);
        match self {
            Self::Hook(_) | Self::Amplify(_) => false,
            Self::Http(target) => target.sends_payload() || target.iter_templates().any(uses_variable),
            Self::Workflow(target) => target.inputs.values().any(uses_variable),
            Self::Gitlab(target) => target.get_variables().values().chain(target.inputs.values()).any(uses_variable),
            Self::Jenkins(target) => target.parameters.values().any(uses_variable),
            Self::Codebuild(target) => {
                variable == Variable::Sha && target.checkout || target.env.values().any(uses_variable)
            }
            Self::Codepipeline(target) => variable == Variable::Sha || target.variables.values().any(uses_variable),
            Self::RepositoryDispatch(_)
            | Self::Eventbridge(_)
            | Self::Command(_)
            | Self::Stepfunctions(_)
            | Self::Lambda(_) => true,
        }
    }

    /// The kind, region and name of the resource that a native AWS target calls. The text is hashed.
    pub(crate) fn describe_aws_resource(&self) -> Option<String> {
        let (region, name) = match self {
            Self::Codebuild(target) => (target.region.as_deref(), &target.project),
            Self::Codepipeline(target) => (target.region.as_deref(), &target.pipeline),
            Self::Amplify(target) => (target.region.as_deref(), &target.app_id),
            Self::Stepfunctions(target) => (None, &target.state_machine),
            Self::Lambda(target) => (None, &target.function),
            _ => return None,
        };
        Some(format!("{} {} {name}", self.get_kind_name(), region.unwrap_or_default()))
    }

    /// Returns a key that is equal for targets that call the same builder, as far as that can be
    /// determined without reading a secret. It is hashed into a store key.
    pub fn get_builder_key(&self) -> String {
        let get_origin = |url: &TemplateOrSecret| match url {
            TemplateOrSecret::Secret(secret) => secret.to_string(),
            TemplateOrSecret::Plain(url) => parse_http_url(&url.render_sample(Escaping::Url))
                .map(|url| url.origin().ascii_serialization())
                .unwrap_or_default(),
        };
        match self {
            Self::Http(HttpTarget { url, .. }) | Self::Hook(HookTarget { url, .. }) => get_origin(url),
            Self::Gitlab(target) => target.url.origin().ascii_serialization(),
            Self::Jenkins(target) => target.url.origin().ascii_serialization(),
            Self::Eventbridge(target) => format!("bus {}", target.bus),
            Self::Workflow(_) | Self::RepositoryDispatch(_) => "github".into(),
            Self::Command(_) => "command".into(),
            Self::Codebuild(_)
            | Self::Codepipeline(_)
            | Self::Amplify(_)
            | Self::Stepfunctions(_)
            | Self::Lambda(_) => self.describe_aws_resource().unwrap_or_default(),
        }
    }

    pub(crate) fn collect_secrets(&self) -> Vec<&Secret> {
        match self {
            Self::Http(target) => {
                let value_secrets = target.iter_values().filter_map(TemplateOrSecret::as_secret);
                value_secrets.chain(target.iter_signing_secrets()).collect()
            }
            Self::Hook(target) => target.url.as_secret().into_iter().collect(),
            Self::Gitlab(target) => target.api_token.iter().chain([&target.trigger_token]).collect(),
            Self::Jenkins(target) => vec![&target.token],
            Self::Command(target) => target.env.values().filter_map(TemplateOrSecret::as_secret).collect(),
            Self::Workflow(_)
            | Self::RepositoryDispatch(_)
            | Self::Eventbridge(_)
            | Self::Codebuild(_)
            | Self::Codepipeline(_)
            | Self::Amplify(_)
            | Self::Stepfunctions(_)
            | Self::Lambda(_) => Vec::new(),
        }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        self.check_archive()?;
        match self {
            Self::Http(target) => target.check(),
            Self::Hook(target) => target.check(),
            Self::Workflow(target) => target.check(),
            Self::RepositoryDispatch(target) => target.check(),
            Self::Eventbridge(target) => target.check(),
            Self::Command(target) => target.check(),
            Self::Codebuild(target) => target.check(),
            Self::Codepipeline(target) => target.check(),
            Self::Amplify(target) => target.check(),
            Self::Stepfunctions(target) => target.check(),
            Self::Lambda(target) => target.check(),
            Self::Gitlab(_) | Self::Jenkins(_) => Ok(()),
        }
    }

    fn check_archive(&self) -> Result<(), String> {
        let uses_variable = |template: &Template| template.uses_variable(Variable::ArchiveUrl);
        let has_variable = match self {
            Self::Http(target) => target.iter_templates().any(uses_variable),
            Self::Command(target) => target.env.values().filter_map(TemplateOrSecret::as_template).any(uses_variable),
            Self::Workflow(_) | Self::Gitlab(_) | Self::Jenkins(_) | Self::Codebuild(_) | Self::Codepipeline(_) => {
                self.receives_variable(Variable::ArchiveUrl)
            }
            Self::Hook(_)
            | Self::RepositoryDispatch(_)
            | Self::Eventbridge(_)
            | Self::Amplify(_)
            | Self::Stepfunctions(_)
            | Self::Lambda(_) => false,
        };
        if has_variable && !self.has_archive() {
            Err("{{archive_url}} needs an `http` target with `archive = true`".into())
        } else if self.has_archive() && !self.receives_variable(Variable::ArchiveUrl) {
            Err("`archive = true` needs the default payload, or {{archive_url}} in `url`, `headers` or `body`".into())
        } else {
            Ok(())
        }
    }

    /// Describes a deploy's destination and content, excluding credentials and timeouts.
    /// Rollouts store a hash of this text, so changing it for an existing target rebuilds every site.
    pub fn describe_destination(&self) -> String {
        let mut parts = vec![self.get_kind_name().to_owned()];
        parts.extend(self.describe_aws_resource());
        match self {
            Self::Http(target) => {
                parts.extend([target.url.describe(), target.method.to_string()]);
                parts.extend(target.body.as_deref().map(Template::describe));
                parts.extend(describe_plain_values(&target.headers));
                parts.extend(target.archive.then(|| "\0archive".into()));
            }
            Self::Hook(target) => parts.push(target.url.describe()),
            Self::Workflow(target) => {
                parts.extend([target.workflow.clone(), describe_repo(target.repo.as_ref())]);
                parts.extend(target.git_ref.clone());
                parts.extend(describe_templates(&target.inputs));
            }
            Self::RepositoryDispatch(target) => {
                parts.extend([target.event_type.clone(), describe_repo(target.repo.as_ref())]);
            }
            Self::Gitlab(target) => {
                parts.extend([target.url.to_string(), target.project.clone(), target.git_ref.clone()]);
                parts.extend(describe_templates(&target.get_variables()).chain(describe_templates(&target.inputs)));
            }
            Self::Jenkins(target) => {
                parts.extend([target.url.to_string(), target.job.clone()]);
                parts.extend(describe_templates(&target.parameters));
            }
            Self::Eventbridge(target) => parts.extend([target.bus.clone(), target.source.clone()]),
            Self::Command(target) => {
                parts.extend(target.argv.iter().cloned().chain(describe_plain_values(&target.env)));
                // The extra separator distinguishes the flag from an argument.
                parts.extend(target.checkout.then(|| "\0checkout".into()));
            }
            Self::Codebuild(target) => {
                parts.push(target.checkout.to_string());
                parts.extend(describe_templates(&target.env));
            }
            Self::Codepipeline(target) => {
                parts.push(target.source_action.clone());
                parts.extend(describe_templates(&target.variables));
            }
            Self::Stepfunctions(target) => parts.push(target.express.to_string()),
            Self::Lambda(target) => parts.push(target.asynchronous.to_string()),
            Self::Amplify(_) => {}
        }
        parts.join("\0")
    }

    /// Describes the namespace of run ids: two targets with equal descriptions can poll the same runs.
    pub fn describe_run_source(&self) -> Option<String> {
        match self {
            Self::Workflow(target) => Some(describe_repo(target.repo.as_ref())),
            Self::Gitlab(target) => Some(format!("gitlab {} {}", target.url, target.project)),
            Self::Jenkins(target) => Some(format!("jenkins {} {}", target.url, target.job)),
            _ => self.describe_aws_resource().filter(|_| self.has_runs()),
        }
    }
}

fn describe_repo(repo: Option<&RepoSpec>) -> String {
    repo.map(RepoSpec::to_string).unwrap_or_default()
}

fn describe_templates(templates: &BTreeMap<String, Template>) -> impl Iterator<Item = String> {
    templates.iter().map(|(name, template)| format!("{name}={}", template.describe()))
}

/// Omits secrets, which in headers and environment variables are credentials.
fn describe_plain_values(values: &BTreeMap<String, TemplateOrSecret>) -> impl Iterator<Item = String> {
    values.iter().filter_map(|(name, value)| Some(format!("{name}={}", value.as_template()?.describe())))
}
