//! Realistic push payloads.

use serde_json::Value;

use crate::harness::{Project, get_tool_path};

/// Creates `repo_count` repos from `acme/r0` on. For each, returns a 7 KB push payload from Octokit's examples.
pub fn create_recorded_pushes(project: &Project, repo_count: usize) -> Vec<Value> {
    let index = std::fs::read(get_tool_path("npm/node_modules/@octokit/webhooks-examples/api.github.com/index.json"));
    let events: Vec<Value> = serde_json::from_slice(&index.unwrap()).unwrap();
    let pushes = events.iter().find(|event| event["name"] == "push").unwrap()["examples"].as_array().unwrap();
    let push = |number| {
        let mut push = pushes.iter().find(|push| push["ref"] == "refs/heads/master").unwrap().clone();
        let name = format!("acme/r{number}");
        push["ref"] = "refs/heads/main".into();
        push["after"] = project.github.first_commit.clone().into();
        let repo = &mut push["repository"];
        repo["id"] = project.github.create_repo(&name).into();
        repo["default_branch"] = "main".into();
        repo["full_name"] = name.into();
        push
    };
    (0..repo_count).map(push).collect()
}
