//! Parses workflow files and workflow runs.

use headsync_model::{BuildResult, RunStatus};
use headsync_source::{ListedRun, WorkflowFile};
use jiff::Timestamp;
use serde::Deserialize;
use yaml_serde::Value;

/// Conclusions that the workflow's conditions or the repo's settings cause, so that a retry repeats them.
const FINAL_CONCLUSIONS: [&str; 3] = ["skipped", "neutral", "action_required"];

/// Bounds the time to parse a file, which in a fleet is untrusted input.
const MAX_FILE_BYTES: usize = 512 << 10;

#[derive(Deserialize)]
pub(crate) struct Workflow {
    pub path: String,
}

#[derive(Deserialize)]
pub(crate) struct WorkflowRuns {
    pub workflow_runs: Vec<WorkflowRun>,
}

#[derive(Deserialize)]
pub(crate) struct WorkflowRun {
    id: u64,
    status: Option<String>,
    conclusion: Option<String>,
    html_url: Option<String>,
    #[serde(default)]
    display_title: String,
    #[serde(default)]
    created_at: Timestamp,
}

impl From<WorkflowRun> for ListedRun {
    fn from(run: WorkflowRun) -> Self {
        let status = match (run.status.as_deref(), run.conclusion.as_deref()) {
            (Some("completed"), Some(conclusion)) => RunStatus::Finished(BuildResult {
                is_permanent: FINAL_CONCLUSIONS.contains(&conclusion),
                ..BuildResult::from_run_conclusion(conclusion, run.html_url)
            }),
            _ => RunStatus::Running,
        };
        Self { id: run.id, title: run.display_title, created_at: run.created_at, status }
    }
}

pub(crate) fn parse_workflow_file(bytes: &[u8]) -> Option<WorkflowFile> {
    if bytes.len() > MAX_FILE_BYTES {
        return None;
    }
    let workflow: Value = yaml_serde::from_str(str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}')).ok()?;
    let triggers = &workflow["on"];
    let is_dispatchable = match triggers {
        Value::Mapping(events) => events.contains_key("workflow_dispatch"),
        Value::Sequence(events) => events.iter().any(|event| event == "workflow_dispatch"),
        event => event == "workflow_dispatch",
    };
    let inputs = list_entries(&triggers["workflow_dispatch"]["inputs"])
        .map(|(name, input)| (name.to_owned(), input["required"] == true && input["default"].is_null()));
    let jobs = list_entries(&workflow["jobs"]).map(|(_, job)| job);
    let groups = jobs.chain([&workflow]).filter_map(|scope| find_cancelling_group(&scope["concurrency"]));
    Some(WorkflowFile { inputs: is_dispatchable.then(|| inputs.collect()), concurrency_groups: groups.collect() })
}

fn list_entries(mapping: &Value) -> impl Iterator<Item = (&str, &Value)> {
    mapping.as_mapping().into_iter().flatten().filter_map(|(key, value)| Some((key.as_str()?, value)))
}

/// Without `cancel-in-progress`, a new run still cancels the pending one. Only `queue: max` cancels neither.
fn find_cancelling_group(concurrency: &Value) -> Option<String> {
    if concurrency["queue"] == "max" {
        return None;
    }
    concurrency.as_str().or(concurrency["group"].as_str()).map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_text(text: &str) -> WorkflowFile {
        parse_workflow_file(text.as_bytes()).unwrap()
    }

    #[test]
    fn dispatch_trigger_is_found_in_each_form() {
        for (text, is_dispatchable) in [
            ("on: workflow_dispatch", true),
            ("on: [push, workflow_dispatch]", true),
            ("\u{feff}\"on\":\r\n  workflow_dispatch:\r\n", true),
            ("on: push # workflow_dispatch", false),
            ("", false),
        ] {
            assert_eq!(parse_text(text).inputs.is_some(), is_dispatchable, "{text:?}");
        }
    }

    #[test]
    fn input_with_a_default_is_optional() {
        let file = parse_text(
            "on: {workflow_dispatch: {inputs: {a: {required: true}, b: {required: true, default: x}, c: }}}",
        );
        assert_eq!(file.inputs, Some([("a".into(), true), ("b".into(), false), ("c".into(), false)].into()));
    }

    #[test]
    fn concurrency_group_is_shared_unless_it_reads_the_input() {
        for (text, is_shared) in [
            ("jobs: {}", false),
            ("concurrency: pages", true),
            ("concurrency:\n  group: ${{ github.workflow }}-${{ github.ref }}", true),
            ("concurrency: ${{ github.event.pull_request.number || github.ref }}", true),
            ("concurrency: ${{ inputs.project }}", true),
            ("concurrency: ${{ inputs.pr }}\njobs: {deploy: {concurrency: production}}", true),
            ("concurrency: deploy-${{inputs.PR}}", false),
            ("concurrency: ${{ github.event.inputs['pr'] || 'production' }}", false),
            ("concurrency: ${{ github.head_ref || github.run_id }}", false),
            ("concurrency: {group: pages, queue: max}", false),
        ] {
            assert_eq!(!parse_text(text).is_grouped_by_input("pr"), is_shared, "{text}");
        }
    }

    #[test]
    fn exponential_aliases_are_refused() {
        let levels: String =
            (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
        assert_eq!(parse_workflow_file(format!("a0: &a0 x\n{levels}").as_bytes()), None);
    }
}
