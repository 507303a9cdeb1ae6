//! `repo`, `branch`, `paths` and URLs as users write them.

use headsync_fakes::{GitHub, format_file_change};
use serde_json::json;

use crate::harness::Project;
use crate::stack::{apply_to_stack, lock_stack};

fn write_submodule(path: &str, digit: &str) -> String {
    format!("M 160000 {} {path}\n", digit.repeat(40))
}

#[tokio::test]
async fn submodule_update_deploys_each_site_whose_paths_overlap_it() {
    let mut project = Project::new().await;
    let repo_id = project.github.create_repo("acme/docs");
    project.github.push_changes(repo_id, "main", "Add", &write_submodule("themes/base", "1")).unwrap();
    let sites = [
        ("contents", "paths = ['themes/base/**']", true),
        ("deeper", "paths = ['themes/base/css/*.css']", true),
        ("anywhere", "paths = ['**/*.css']", true),
        ("entity", "entity = [{ kind = 'theme', paths = ['themes/{name}/css/**'] }]", true),
        ("sibling", "paths = ['themes/other/**']", false),
        ("excluded", "paths = ['themes/**', '!themes/base/**']", false),
    ];
    project.write_config(&sites.map(|(name, keys, _)| project.format_site(name, "acme/docs", keys)).concat());
    project.start_server().await;
    for (name, ..) in sites {
        project.wait_for_state(name, "live").await;
    }
    for changes in [write_submodule("themes/base", "2"), "D themes/base\n".into()] {
        let push = project.github.push_changes(repo_id, "main", "Update", &changes).unwrap();
        project.github.deliver(&push).await;
        for (name, _, is_deployed) in sites {
            project.wait_for_row(name, |row| row["state"] == "live" && row["head"] == push.sha()).await;
            let requests = project.get_site_requests(name);
            assert_eq!(requests.iter().any(|request| request.sha() == push.sha()), is_deployed, "{name}: {changes}");
        }
    }
    let actions =
        Vec::from_iter(project.get_site_requests("entity").iter().map(|request| request.payload["entity"].clone()));
    let expected = ["upsert", "upsert", "delete"]
        .map(|action| json!({ "kind": "theme", "keys": { "name": "base" }, "action": action }));
    assert_eq!(actions, expected);
}

#[tokio::test]
async fn git_suffix_and_character_class_are_accepted() {
    let mut project = Project::new().await;
    let repo_id = project.github.create_repo("acme/docs");
    project.write_config(&project.format_site("docs", "acme/docs.git", "paths = ['**/*.[jt]s']"));
    project.start_server().await;
    let row = project.wait_for_row("docs", |row| row["state"] == "live" || row["state"] == "unreachable").await;
    assert_eq!(row["state"], "live");
    let push = project.github.push_changes(repo_id, "main", "Edit", &format_file_change("src/a.js", "")).unwrap();
    project.github.deliver(&push).await;
    project.wait_until_live("docs", push.sha()).await;
    assert_eq!(project.builder.requests().last().unwrap().sha(), push.sha());
}

#[tokio::test]
async fn tag_as_branch_is_rejected_by_every_command() {
    let project = Project::start_with_docs_site("").await;
    let site = project.format_site("tagged", "acme/docs", "branch = 'refs/tags/v1'");
    project.write_file("site.toml", site.trim_start_matches("[[site]]\n"));
    project.write_config(&site);
    for line in ["check", "apply", "site add site.toml"] {
        project.assert_fails(line, "\"refs/tags/v1\" is not a branch").await;
    }
}

#[tokio::test]
async fn doctor_names_each_pattern_that_matches_no_file() {
    let project = Project::new().await;
    let repo_id = project.github.create_repo("acme/docs");
    let changes = format_file_change("docs/a.md", "") + &write_submodule("themes/base", "1");
    project.github.push_changes(repo_id, "main", "Add", &changes).unwrap();
    let keys = "paths = ['docs', 'Docs/**', 'themes/base/*.css', '!drafts']\n\
                entity = [{ kind = 'page', paths = ['docs/{page}.md', 'pages/{page}.md'] }]";
    project.write_config(&project.format_site("docs", "acme/docs", keys));
    let report = String::from_utf8(project.run_unchecked("doctor").await.stdout).unwrap();
    assert!(report.contains("the paths of `docs`: no file matches \"Docs/**\", \"pages/{page}.md\"\n"), "{report}");
}

async fn assert_trailing_slash_is_ignored(project: &Project, site: &str, repo_id: u64) {
    let trigger_url =
        project.get_inbound_url(&format!("/sites/{site}/trigger/?id=entry&token={}", GitHub::WEBHOOK_SECRET));
    let unknown_url = project.get_inbound_url("/unknown/");
    project.github.state().hook_url.push('/');
    project.wait_until_live(site, &project.push_and_deliver(repo_id).await).await;

    let client = reqwest::Client::new();
    assert_eq!(client.post(trigger_url).send().await.unwrap().status(), 202);
    assert_eq!(client.post(unknown_url).send().await.unwrap().status(), 404);
    let status_url = format!("{}/api/status/", project.url.trim_end_matches('/'));
    assert_eq!(client.get(&status_url).send().await.unwrap().status(), 401);
    assert_eq!(client.get(&status_url).bearer_auth(&project.admin_token).send().await.unwrap().status(), 200);
}

const TRIGGER_TOKEN: &str = "trigger_token.env = 'WEBHOOK_SECRET'";

#[tokio::test]
async fn server_ignores_trailing_slash() {
    assert_trailing_slash_is_ignored(&Project::start_with_docs_site(TRIGGER_TOKEN).await, "docs", 1).await;
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_ignores_trailing_slash() {
    let (_lock, project) = lock_stack(7200).await;
    let repo_id = project.github.create_repo("acme/slash");
    project.write_config(&project.format_site("slash", "acme/slash", TRIGGER_TOKEN));
    apply_to_stack(&project, "apply").await;
    project.wait_for_state("slash", "live").await;
    assert_trailing_slash_is_ignored(&project, "slash", repo_id).await;
}
