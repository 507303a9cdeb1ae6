//! The settings and the file of the fake's only workflow.

pub(crate) const DECLARED_INPUTS: [&str; 4] = ["sha", "callback", "type", "pr"];

/// Settings of the workflow. Its runs are the dispatches among the state's recorded writes.
#[derive(Clone, Debug, Default)]
pub struct Workflow {
    /// Appended to the workflow file. The fake does not interpret it.
    pub extra_yaml: String,
    /// A dispatch cancels every unfinished run on its ref, as a concurrency group on `github.ref` does.
    pub cancels_in_progress: bool,
    /// `run-name` contains the `sha` input.
    pub has_sha_in_title: bool,
}

impl Workflow {
    pub(crate) fn render_file(&self) -> String {
        let inputs = DECLARED_INPUTS.map(|name| format!("      {name}: {{ required: {} }}\n", name == "sha")).concat();
        format!("on:\n  workflow_dispatch:\n    inputs:\n{inputs}{}", self.extra_yaml)
    }
}
