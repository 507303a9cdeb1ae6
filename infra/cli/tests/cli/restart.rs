//! Which configuration a server has after a restart.

use rustix::process::Signal;

use crate::harness::Project;

fn write_site_config(project: &Project, file_name: &str, site_name: &str) {
    let original_text = project.read_file("headsync.toml");
    project.write_config(&project.format_site(site_name, "acme/docs", ""));
    let text = project.read_file("headsync.toml");
    project.write_file("headsync.toml", &original_text);
    project.write_file(file_name, &text);
}

async fn restart_and_get_site(project: &mut Project) -> String {
    project.stop_server(Signal::KILL).await;
    project.start_server().await;
    let rows = project.run_json("status").await;
    assert_eq!(rows.as_array().unwrap().len(), 1);
    rows[0]["site"].as_str().unwrap().into()
}

#[tokio::test]
async fn restart_uses_latest_of_apply_and_file_edit() {
    let mut project = Project::start_with_docs_site("").await;
    write_site_config(&project, "other.toml", "applied");
    project.run_command("apply --config other.toml").await;
    for _ in 0..2 {
        assert_eq!(restart_and_get_site(&mut project).await, "applied");
        assert!(project.read_file("log").contains("run `headsync apply --config headsync.toml`"));
    }

    write_site_config(&project, "headsync.toml", "edited");
    project.run_command("apply --dry").await;
    assert_eq!(restart_and_get_site(&mut project).await, "edited");

    // An edit is applied, and then reverted only in the file.
    write_site_config(&project, "headsync.toml", "undone");
    project.run_command("apply").await;
    write_site_config(&project, "headsync.toml", "edited");
    assert_eq!(restart_and_get_site(&mut project).await, "edited");

    write_site_config(&project, "headsync.toml", "edited-before-apply");
    project.run_command("apply --config other.toml").await;
    assert_eq!(restart_and_get_site(&mut project).await, "applied");
}
