//! The targets that call a service of AWS directly.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use crate::duration;
use crate::target::arn::{Arn, check_region, is_name};
use crate::target::ci::get_default_variables;
use crate::template::Template;

/// CodePipeline's limit.
const MAX_VARIABLE_COUNT: usize = 50;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CodeBuildTarget {
    pub project: String,
    pub region: Option<String>,
    /// Whether the commit is the build's source version. If not, the buildspec must fetch it.
    #[serde(default = "get_default_checkout")]
    pub checkout: bool,
    #[serde(default = "get_default_variables")]
    pub env: BTreeMap<String, Template>,
    #[serde(default = "duration::from_seconds::<30>", deserialize_with = "duration::deserialize_positive")]
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CodePipelineTarget {
    pub pipeline: String,
    pub region: Option<String>,
    /// The action whose revision is replaced by the commit.
    #[serde(default = "get_default_source_action")]
    pub source_action: String,
    #[serde(default)]
    pub variables: BTreeMap<String, Template>,
    #[serde(default = "duration::from_seconds::<30>", deserialize_with = "duration::deserialize_positive")]
    pub timeout: Duration,
}

/// Amplify names each of its branches after the git branch, so the site's branch selects it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AmplifyTarget {
    pub app_id: String,
    pub region: Option<String>,
    #[serde(default = "duration::from_seconds::<30>", deserialize_with = "duration::deserialize_positive")]
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StepFunctionsTarget {
    /// An ARN, without a version or an alias.
    pub state_machine: String,
    /// An Express workflow cannot be polled, so the call waits for its result.
    #[serde(default)]
    pub express: bool,
    #[serde(default = "duration::from_seconds::<30>", deserialize_with = "duration::deserialize_positive")]
    pub timeout: Duration,
}

/// The event is always the payload. With a template, a site could forge a request to a function that trusts its event.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LambdaTarget {
    /// A name or an ARN, optionally with a version or an alias.
    pub function: String,
    /// The call only queues the event.
    #[serde(default)]
    pub asynchronous: bool,
    #[serde(default = "duration::from_seconds::<30>", deserialize_with = "duration::deserialize_positive")]
    pub timeout: Duration,
}

impl CodeBuildTarget {
    pub(super) fn check(&self) -> Result<(), String> {
        if !is_name(&self.project, "-_", 255) {
            return Err("`project` must be a project's name, not its ARN: letters, digits, `-` and `_`".into());
        }
        if let Some(name) = self.env.keys().find(|name| !is_name(name, "_", 255) || name.starts_with("CODEBUILD_")) {
            return Err(format!(
                "the name {name:?} in `env` must consist of letters, digits and `_`, and not start with `CODEBUILD_`"
            ));
        }
        check_region(self.region.as_deref())
    }
}

impl CodePipelineTarget {
    pub(super) fn check(&self) -> Result<(), String> {
        for (key, name) in [("pipeline", &self.pipeline), ("source_action", &self.source_action)] {
            if !is_name(name, ".@-_", 100) {
                return Err(format!("`{key}` must be a name of at most 100 letters, digits, `.`, `@`, `-` and `_`"));
            }
        }
        if let Some(name) = self.variables.keys().find(|name| !is_name(name, "@-_", 128)) {
            return Err(format!("the name {name:?} in `variables` must consist of letters, digits, `@`, `-` and `_`"));
        }
        let variable_count = self.variables.len();
        if variable_count > MAX_VARIABLE_COUNT {
            return Err(format!(
                "a pipeline accepts at most {MAX_VARIABLE_COUNT} `variables`, but {variable_count} are set"
            ));
        }
        check_region(self.region.as_deref())
    }
}

impl AmplifyTarget {
    pub(super) fn check(&self) -> Result<(), String> {
        if !self.app_id.starts_with('d') || !is_name(&self.app_id, "", 20) {
            return Err(r#"`app_id` must be an app's id, such as "d1a2b3c4d5e6f7", not its name or ARN"#.into());
        }
        check_region(self.region.as_deref())
    }
}

impl StepFunctionsTarget {
    pub fn get_region(&self) -> Option<&str> {
        Arn::parse(&self.state_machine).map(|arn| arn.region)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let arn = Arn::parse(&self.state_machine).filter(|arn| arn.service == "states");
        let name = arn.and_then(|arn| arn.resource.strip_prefix("stateMachine:"));
        if name.is_some_and(|name| is_name(name, "-_.+@=!'()", 80)) {
            return Ok(());
        }
        Err("`state_machine` must be an ARN without a version or an alias: \
             arn:aws:states:REGION:ACCOUNT:stateMachine:NAME"
            .into())
    }
}

impl LambdaTarget {
    /// `None` unless `function` is an ARN.
    pub fn get_region(&self) -> Option<&str> {
        Arn::parse(&self.function).map(|arn| arn.region)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let qualified_name = match Arn::parse(&self.function) {
            Some(arn) if arn.service == "lambda" => arn.resource.strip_prefix("function:").unwrap_or_default(),
            _ => &self.function,
        };
        let (name, qualifier) = qualified_name.split_once(':').unwrap_or((qualified_name, "$LATEST"));
        if is_name(name, "-_", 64) && is_name(qualifier, "-_$.", 128) {
            return Ok(());
        }
        Err("`function` must be NAME, NAME:ALIAS or arn:aws:lambda:REGION:ACCOUNT:function:NAME".into())
    }
}

fn get_default_checkout() -> bool {
    true
}

fn get_default_source_action() -> String {
    "Source".into()
}
