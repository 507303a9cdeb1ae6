//! Backups, restores, and data directories that are incomplete.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::Project;
use crate::stack::{apply_to_stack, lock_stack};

const SERVE: &str = "serve --data data --listen 127.0.0.1:0";

fn get_path(project: &Project, name: &str) -> PathBuf {
    project.directory.path().join(name)
}

fn copy_files(source_directory: &Path, output_directory: &Path) {
    fs::create_dir_all(output_directory).unwrap();
    for entry in source_directory.read_dir().unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), output_directory.join(entry.file_name())).unwrap();
    }
}

fn replace_data_directory(project: &Project, source_name: &str) {
    fs::remove_dir_all(get_path(project, "data")).unwrap();
    copy_files(&get_path(project, source_name), &get_path(project, "data"));
}

/// Returns a running server whose site `docs` is rolled back to its first commit.
async fn start_pinned_server() -> Project {
    let project = Project::start_with_docs_site("").await;
    project.wait_until_live("docs", &project.push_and_deliver(1).await).await;
    project.run_command(&format!("pin docs {}", project.github.first_commit)).await;
    project.wait_for_row("docs", |row| row["live"] == project.github.first_commit).await;
    project
}

/// Deploys two commits that an earlier backup lacks. Returns the last `sequence`.
async fn deploy_after_backup(project: &Project, site: &str, repo_id: u64) -> u64 {
    project.run_command(&format!("resume {site}")).await;
    for _ in 0..2 {
        project.wait_until_live(site, &project.push_and_deliver(repo_id).await).await;
    }
    project.get_site_requests(site).last().unwrap().payload["sequence"].as_u64().unwrap()
}

/// The target has a newer commit, so the pinned commit must be deployed again.
async fn assert_pin_is_restored(project: &mut Project, site: &str, last_sequence: u64) {
    let request_count = project.builder.request_count();
    project.start_server().await;
    let payload = project.wait_for_requests(request_count + 1).await.remove(request_count).payload;
    assert_eq!(payload["sha"], project.github.first_commit);
    assert!(payload["sequence"].as_u64().unwrap() > last_sequence, "{payload}");
    project.wait_for_row(site, |row| row["state"] == "pinned" && row["live"] == project.github.first_commit).await;
}

async fn assert_start_is_refused(project: &Project, cause: &str) {
    let refusal = tokio::time::timeout(std::time::Duration::from_secs(30), project.assert_fails(SERVE, cause));
    refusal.await.unwrap_or_else(|_| panic!("the server started; expected {cause:?}"));
}

#[tokio::test]
async fn backup_of_running_server_restores_pin_with_higher_sequence() {
    let mut project = start_pinned_server().await;
    project.run_command("backup backups/monday --data data").await;
    project.assert_fails("backup backups/monday --data data", "is not empty").await;
    project.assert_fails("backup other --data missing", "no server has started on it").await;
    let last_sequence = deploy_after_backup(&project, "docs", 1).await;
    project.stop_server(Signal::KILL).await;

    fs::remove_dir_all(get_path(&project, "data")).unwrap();
    fs::rename(get_path(&project, "backups/monday"), get_path(&project, "data")).unwrap();
    assert_pin_is_restored(&mut project, "docs", last_sequence).await;
}

#[tokio::test]
async fn overwritten_database_is_detected_as_restore() {
    let mut project = start_pinned_server().await;
    project.stop_server(Signal::TERM).await;
    copy_files(&get_path(&project, "data"), &get_path(&project, "copy"));
    project.start_server().await;
    let last_sequence = deploy_after_backup(&project, "docs", 1).await;
    project.stop_server(Signal::TERM).await;

    fs::copy(get_path(&project, "copy/headsync.db"), get_path(&project, "data/headsync.db")).unwrap();
    assert_pin_is_restored(&mut project, "docs", last_sequence).await;
}

#[tokio::test]
async fn restart_is_a_restore_only_with_restored_flag() {
    let mut project = Project::start_with_docs_site("").await;
    for signal in [Signal::TERM, Signal::KILL] {
        project.stop_server(signal).await;
        project.run_command(&format!("backup backup-{} --data data", signal.as_raw())).await;
        project.start_server().await;
        project.run_command("sweep").await;
        assert_eq!(project.run_json("status").await[0]["state"], "live");
    }
    project.wait_until_live("docs", &project.push_and_deliver(1).await).await;
    assert_eq!(
        Vec::from_iter(project.builder.requests().iter().map(|request| request.payload["sequence"].clone())),
        [1, 2]
    );

    project.stop_server(Signal::TERM).await;
    project.github.push(1, "main", "Edit while stopped").unwrap();
    let _server = project.build_command(&format!("{SERVE} --restored")).spawn().unwrap();
    assert!(project.wait_for_requests(3).await[2].payload["sequence"].as_u64().unwrap() > 3);
}

#[tokio::test]
async fn incomplete_data_directory_is_rejected_with_its_cause() {
    let mut project = start_pinned_server().await;
    project.stop_server(Signal::TERM).await;
    copy_files(&get_path(&project, "data"), &get_path(&project, "stopped"));
    project.start_server().await;
    project.stop_server(Signal::KILL).await;
    copy_files(&get_path(&project, "data"), &get_path(&project, "killed"));

    let database = fs::read(get_path(&project, "stopped/headsync.db")).unwrap();
    for (source_name, file_name, content, cause) in [
        ("killed", "headsync.db-wal", None, "headsync.db-wal is missing"),
        ("killed", "headsync.db-wal", Some(&b""[..]), "headsync.db-wal is missing"),
        ("killed", "headsync.db", None, "headsync.db is missing or empty"),
        ("killed", "headsync.db", Some(&database[..8192]), "truncated or corrupt"),
        ("stopped", "headsync.db", None, "headsync.db is missing or empty"),
        ("stopped", "headsync.db", Some(b""), "headsync.db is missing or empty"),
        ("stopped", "headsync.db", Some(&database[..database.len() - 8192]), "truncated or corrupt"),
        ("stopped", "headsync.db", Some(&database[..database.len() - 100]), "truncated or corrupt"),
        ("stopped", "headsync.db", Some(&[b'x'; 9000]), "truncated or corrupt"),
        ("stopped", "headsync.key", None, "headsync.key is missing or empty"),
        ("stopped", "headsync.key", Some(b"\n"), "headsync.key is missing or empty"),
        ("stopped", "headsync.key", Some(b"another-key"), "is not the key of headsync.db"),
    ] {
        replace_data_directory(&project, source_name);
        let path = get_path(&project, "data").join(file_name);
        content.map_or_else(|| fs::remove_file(&path), |content| fs::write(&path, content)).unwrap();
        // Twice: a refused start must not remove its own cause.
        assert_start_is_refused(&project, cause).await;
        assert_start_is_refused(&project, cause).await;
    }

    fs::remove_file(get_path(&project, "data/headsync.key")).unwrap();
    let request_count = project.builder.request_count();
    let mut server = project.build_command(&format!("{SERVE} --replace-key")).spawn().unwrap();
    assert_eq!(project.wait_for_requests(request_count + 1).await[request_count].sha(), project.github.first_commit);
    server.kill().await.unwrap();
    project.start_server().await;
    project.wait_for_state("docs", "pinned").await;
}

#[tokio::test]
async fn crash_during_first_start_does_not_prevent_next_start() {
    let mut project = Project::new().await;
    project.write_config("");
    let data_directory = get_path(&project, "data");
    for completed_step_count in 1..=3 {
        fs::create_dir(&data_directory).unwrap();
        fs::write(data_directory.join("headsync.db"), "").unwrap();
        if completed_step_count >= 2 {
            headsync_sqlite::SqliteStore::open(&data_directory).unwrap();
        }
        if completed_step_count >= 3 {
            project.write_file("data/headsync.key", "key");
        }
        project.start_server().await;
        assert!(project.stop_server(Signal::TERM).await.success());
        fs::remove_dir_all(&data_directory).unwrap();
    }
}

#[tokio::test]
async fn format_1_directory_opens_and_is_not_a_restore() {
    let mut project = Project::new().await;
    let fixture_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1/server");
    copy_files(&fixture_directory, &get_path(&project, "data"));
    project.run_command("backup before-upgrade --data data").await;
    // In shadow mode, the URLs in the fixture are not called.
    let snapshot: Value = serde_json::from_str(&project.read_file("data/snapshot.json")).unwrap();
    project
        .write_config(&format!("[[site]]{}", snapshot["config"].as_str().unwrap().split("[[site]]").nth(1).unwrap()));
    project.write_file("headsync.toml", &format!("shadow = true\n{}", project.read_file("headsync.toml")));
    project.start_server().await;
    assert!(!project.read_file("log").contains("restored"));
    assert!(project.run_json("status live").await[0]["live"].is_string());

    project.stop_server(Signal::TERM).await;
    replace_data_directory(&project, "before-upgrade");
    project.start_server().await;
    assert!(project.read_file("log").contains("restored"));
}

async fn assert_api_backup_restores(mut project: Project, site: &str, repo_id: u64) {
    project.run_command("backup backup").await;
    let last_sequence = deploy_after_backup(&project, site, repo_id).await;
    project.run_command(&format!("pause {site}")).await;
    let mut restored = Project::new().await;
    std::mem::swap(&mut restored.github, &mut project.github);
    std::mem::swap(&mut restored.builder, &mut project.builder);
    restored.write_config(&restored.format_site(site, &format!("acme/{site}"), ""));
    restored.run_command(&format!("import {} --data data", get_path(&project, "backup/export.jsonl").display())).await;
    assert_pin_is_restored(&mut restored, site, last_sequence).await;
}

#[tokio::test]
async fn api_backup_is_restored_by_import() {
    assert_api_backup_restores(start_pinned_server().await, "docs", 1).await;
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_backup_is_restored_by_import() {
    let (_lock, project) = lock_stack(7100).await;
    let repo_id = project.github.create_repo("acme/backed-up");
    project.write_config(&project.format_site("backed-up", "acme/backed-up", ""));
    apply_to_stack(&project, "apply").await;
    project.wait_for_state("backed-up", "live").await;
    project.run_command(&format!("pin backed-up {}", project.github.first_commit)).await;
    assert_api_backup_restores(project, "backed-up", repo_id).await;
}
