//! The targets that start a run on a CI service.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use url::Url;

use crate::duration;
use crate::http_url::deserialize_http_url;
use crate::repo::RepoSpec;
use crate::secret::Secret;
use crate::template::Template;
use crate::variable::Variable;

/// GitHub's limits.
const MAX_INPUT_COUNT: usize = 25;
const MAX_EVENT_TYPE_LENGTH: usize = 100;

type Parameters = BTreeMap<String, Template>;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WorkflowTarget {
    /// The workflow's file name or id.
    pub workflow: String,
    /// The repo that contains the workflow. `None` is the site's repo.
    pub repo: Option<RepoSpec>,
    /// The branch or tag that the workflow's file is read from.
    #[serde(rename = "ref")]
    pub git_ref: Option<String>,
    #[serde(default = "get_default_inputs")]
    pub inputs: Parameters,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DispatchTarget {
    #[serde(default = "get_default_event_type")]
    pub event_type: String,
    pub repo: Option<RepoSpec>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GitLabTarget {
    #[serde(default = "get_default_gitlab_url", deserialize_with = "deserialize_http_url")]
    pub url: Url,
    /// The project's path or id.
    pub project: String,
    /// The branch or tag in GitLab that the pipeline runs on.
    #[serde(rename = "ref", default = "get_default_gitlab_ref")]
    pub git_ref: String,
    pub trigger_token: Secret,
    /// A trigger token can start a pipeline, but neither read nor cancel it.
    pub api_token: Option<Secret>,
    variables: Option<Parameters>,
    #[serde(default)]
    pub inputs: Parameters,
    #[serde(default = "duration::from_seconds::<30>", deserialize_with = "duration::deserialize_positive")]
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JenkinsTarget {
    #[serde(deserialize_with = "deserialize_http_url")]
    pub url: Url,
    /// The job's full name, including any Jenkins folders: `web/docs`.
    pub job: String,
    pub user: String,
    /// An API token, which needs no CSRF crumb.
    pub token: Secret,
    #[serde(default = "get_default_variables")]
    pub parameters: Parameters,
    #[serde(default = "duration::from_seconds::<30>", deserialize_with = "duration::deserialize_positive")]
    pub timeout: Duration,
}

impl WorkflowTarget {
    pub(super) fn check(&self) -> Result<(), String> {
        if self.workflow.contains('/') || self.workflow.trim_matches('.').is_empty() {
            Err(r#"`workflow` must be a file name without a directory, such as "deploy.yml""#.into())
        } else if self.inputs.len() > MAX_INPUT_COUNT {
            Err(format!("a workflow accepts at most {MAX_INPUT_COUNT} `inputs`, but {} are set", self.inputs.len()))
        } else if self.repo.is_some() && self.git_ref.is_none() {
            Err("a workflow in another `repo` needs a `ref`".into())
        } else {
            check_not_pattern(self.repo.as_ref())
        }
    }
}

impl DispatchTarget {
    pub(super) fn check(&self) -> Result<(), String> {
        if !(1..=MAX_EVENT_TYPE_LENGTH).contains(&self.event_type.chars().count()) {
            return Err(format!("`event_type` must have 1 to {MAX_EVENT_TYPE_LENGTH} characters"));
        }
        check_not_pattern(self.repo.as_ref())
    }
}

impl GitLabTarget {
    /// The default is empty if `inputs` is set, because a project that uses inputs may forbid variables.
    pub fn get_variables(&self) -> Cow<'_, Parameters> {
        match &self.variables {
            Some(variables) => Cow::Borrowed(variables),
            None if self.inputs.is_empty() => Cow::Owned(get_default_variables()),
            None => Cow::default(),
        }
    }
}

fn check_not_pattern(repo: Option<&RepoSpec>) -> Result<(), String> {
    if repo.is_some_and(RepoSpec::is_pattern) { Err("a target's `repo` cannot be a pattern".into()) } else { Ok(()) }
}

fn get_default_inputs() -> Parameters {
    [("sha".into(), Variable::Sha.into())].into()
}

pub(super) fn get_default_variables() -> Parameters {
    [("HEADSYNC_SHA".into(), Variable::Sha.into())].into()
}

fn get_default_event_type() -> String {
    "deploy".into()
}

fn get_default_gitlab_ref() -> String {
    "main".into()
}

fn get_default_gitlab_url() -> Url {
    Url::parse("https://gitlab.com").expect("the literal is a URL")
}
