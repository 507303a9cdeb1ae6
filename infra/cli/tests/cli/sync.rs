//! Diffs, entities and previews, on real git histories.

use std::collections::BTreeSet;

use fastrand::Rng;
use headsync_fakes::format_file_change;
use serde_json::{Value, json};

use crate::harness::Project;
use crate::stack::{apply_to_stack, lock_stack};

const EXAMPLE: &str = include_str!("../../../examples/blog/headsync.toml");

fn generate_changes(rng: &mut Rng, files: &[&str]) -> String {
    let count = [1, 3, 12, 700][rng.usize(..4)];
    let mut changes = String::new();
    // Each existing file is picked at most once, so no command names a file that an earlier command removed.
    let mut picked = rng.choose_multiple(files.iter(), count.min(5));
    rng.shuffle(&mut picked);
    for file in picked {
        changes += &match rng.u32(..4) {
            0 => format!("D {file}\n"),
            1 => format!("R \"{file}\" moved/{}\n", rng.u32(..)),
            2 => format_file_change(file, "same").replace("100644", "100755"),
            _ => String::new(),
        };
    }
    for number in 0..count {
        // With so few names, files replace directories and directories replace files.
        let directories =
            (0..rng.usize(..4)).map(|_| ["a/", "b/", "é ü/", "[x]#?/"][rng.usize(..4)]).collect::<String>();
        let name = if count > 100 { number.to_string() } else { ["a", "b", "c.md"][rng.usize(..3)].into() };
        changes += &format_file_change(&format!("{directories}{name}"), &rng.u32(..3).to_string());
    }
    changes
}

#[tokio::test]
async fn plan_diff_equals_git_diff() {
    let project = Project::start_with_docs_site("").await;
    let mut rng = Rng::with_seed(1);
    let run_git = |arguments: &[&str]| project.github.state().git.run(arguments, "").unwrap();
    let mut commits = vec![project.github.first_commit.clone()];
    for _ in 0..30 {
        let parent = [commits.last(), commits.last(), rng.choice(&commits), None][rng.usize(..4)].cloned();
        let listing =
            parent.as_ref().map(|parent| run_git(&["ls-tree", "-rz", "--name-only", parent])).unwrap_or_default();
        let changes = generate_changes(&mut rng, &listing.split_terminator('\0').collect::<Vec<_>>());
        commits.push(project.github.state().git.commit(parent.as_deref(), "Edit", &changes).unwrap());
    }
    for iteration in 0..60 {
        project.github.state().max_tree_entries = [100_000, 150][iteration % 2];
        let [base, head] = if iteration < 30 { [iteration, iteration + 1] } else { [rng.usize(..31), rng.usize(..31)] }
            .map(|index| &commits[index]);
        let listing = run_git(&["diff", "-z", "--no-renames", "--name-status", base, head]);
        let fields: Vec<_> = listing.split_terminator('\0').collect();
        let format_change =
            |pair: &[&str]| json!({ if pair[0] == "D" { "removed" } else { "written" }: pair[1] }).to_string();
        let plan = project.run_json(&format!("plan docs {base}..{head}")).await;
        let actual: BTreeSet<_> = plan["files"].as_array().unwrap().iter().map(Value::to_string).collect();
        assert_eq!(actual, fields.chunks(2).map(format_change).collect(), "iteration {iteration}");
    }
    assert_eq!(project.builder.request_count(), 1, "`plan` sent a request to the builder");
    let requests = project.github.state().calls.clone();
    assert!(["/compare/", "/git/trees/"].iter().all(|route| requests.iter().any(|call| call.path.contains(route))));
    project.assert_fails("plan docs main", "write BASE..HEAD").await;
    project.assert_fails("plan docs nonsense..main", "is not a commit").await;
    assert!(
        project
            .run_command(&format!("plan docs {}..main", "f".repeat(40)))
            .await
            .contains("the base commit no longer exists")
    );
}

/// Configures the example's site on a new repo that has each kind of entity. Returns the repo id.
fn configure_blog(project: &Project, site: &str) -> u64 {
    let repo_id = project.github.create_repo(&format!("acme/{site}"));
    let files = [
        "ada/index.md",
        "ada/collections/rust/index.md",
        "ada/collections/rust/posts/intro/img/1.png",
        "bob/posts/hi/index.md",
    ];
    project
        .github
        .push_changes(
            repo_id,
            "main",
            "Start",
            &files.map(|file| format_file_change(&format!("content/{file}"), "")).concat(),
        )
        .unwrap();
    let entities = &EXAMPLE[EXAMPLE.find("[[site.entity]]").unwrap()..];
    project.write_config(&project.format_site(site, &format!("acme/{site}"), &format!("previews = true\n{entities}")));
    repo_id
}

async fn verify_sync_and_previews(project: &Project, site: &str, repo_id: u64) {
    let head = project.wait_for_state(site, "live").await["live"].as_str().unwrap().to_owned();
    let find_last_index =
        |kind: &str| project.builder.requests().iter().rposition(|request| request.payload["entity"]["kind"] == kind);
    assert!(project.builder.request_count() == 4);
    assert!(["author", "collection", "post"].map(|kind| find_last_index(kind).unwrap()).is_sorted());
    let plan = project.run_command(&format!("plan {site} {}..{head}", project.github.first_commit)).await;
    assert!(include_str!("../../../../docs/sync.md").contains(plan.split_once("\n\n").unwrap().1), "{plan}");

    let wait_for_payload = async |index: usize| project.wait_for_requests(index + 1).await.remove(index).payload;
    project.github.move_branch(repo_id, "topic", Some(&head));
    project.github.push_changes(repo_id, "topic", "Remove", "D content/bob/posts/hi/index.md\n").unwrap();
    assert_eq!(project.github.deliver(&project.github.set_pull_request(repo_id, 5, "topic", true)).await, 202);
    let sync = wait_for_payload(4).await;
    assert_eq!(sync["entity"], json!({ "kind": "post", "keys": { "user": "bob", "post": "hi" }, "action": "delete" }));
    assert_eq!(json!([sync["type"], sync["pull_request"], sync["branch"]]), json!(["sync", 5, "topic"]));
    project.wait_for_row(site, |row| row["pull_request"] == 5 && row["state"] == "live").await;
    assert!(project.run_command(&format!("history {site} --pr 5")).await.contains("pushed"));

    project.github.set_pull_request(repo_id, 5, "topic", false);
    project.run_command("sweep").await;
    assert_eq!(wait_for_payload(5).await["type"], "teardown");
}

#[tokio::test]
async fn server_syncs_example_blog_and_previews() {
    let mut project = Project::new().await;
    let repo_id = configure_blog(&project, "blog");
    project.write_file("example.toml", EXAMPLE);
    project.run_command("check --config example.toml").await;
    project.start_server().await;
    verify_sync_and_previews(&project, "blog", repo_id).await;
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_syncs_example_blog_and_previews() {
    let (_lock, project) = lock_stack(600).await;
    let repo_id = configure_blog(&project, "stack-blog");
    apply_to_stack(&project, "apply").await;
    verify_sync_and_previews(&project, "stack-blog", repo_id).await;
}
