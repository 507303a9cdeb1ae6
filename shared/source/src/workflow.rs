//! What a source reports about Actions workflows.

use std::collections::BTreeMap;

use headsync_model::RunStatus;
use jiff::Timestamp;

/// The major and minor version of an Enterprise Server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServerVersion(pub u32, pub u32);

impl ServerVersion {
    /// Whether a workflow dispatch can return its run. Older versions reject a request with that option.
    pub fn returns_dispatched_run(self) -> bool {
        self >= Self(3, 21)
    }

    /// `None` if the limit is github.com's, which the configuration enforces.
    pub fn get_input_limit(self) -> Option<usize> {
        (self < Self(3, 20)).then_some(10)
    }
}

/// One entry in the list of a workflow's runs.
#[derive(Clone, Debug, PartialEq)]
pub struct ListedRun {
    pub id: u64,
    /// The workflow's `run-name`, if it has one.
    pub title: String,
    pub created_at: Timestamp,
    pub status: RunStatus,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkflowFile {
    /// Each input's name, and whether a dispatch must give it. `None` without the `workflow_dispatch` trigger.
    pub inputs: Option<BTreeMap<String, bool>>,
    /// The unevaluated `group` of each `concurrency` key, of the workflow or a job, that can cancel a run.
    pub concurrency_groups: Vec<String>,
}

impl WorkflowFile {
    /// Whether two runs can be in the same concurrency group.
    pub fn has_shared_group(&self) -> bool {
        self.list_shared_groups().next().is_some()
    }

    /// Whether runs that differ in the input `name` are in different groups.
    pub fn is_grouped_by_input(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.is_grouped_by(&[&format!("inputs.{name}"), &format!("github.event.inputs.{name}")])
    }

    /// Whether runs on different refs are in different groups.
    pub fn is_grouped_by_ref(&self) -> bool {
        self.is_grouped_by(&["github.ref", "github.ref_name", "github.workflow_ref"])
    }

    fn is_grouped_by(&self, properties: &[&str]) -> bool {
        self.list_shared_groups().all(|group| references_any(group, properties))
    }

    fn list_shared_groups(&self) -> impl Iterator<Item = &String> {
        self.concurrency_groups.iter().filter(|group| !references_any(group, &["github.run_id", "github.run_number"]))
    }
}

/// Whether an expression in `group` reads one of these context `properties`, which are in lower case.
fn references_any(group: &str, properties: &[&str]) -> bool {
    let group = group.to_lowercase().replace("['", ".");
    let mut tokens = group.split(|character: char| !character.is_alphanumeric() && !"._-".contains(character));
    tokens.any(|token| properties.contains(&token))
}
