//! A project whose source `forge` is the real `git http-backend`.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use headsync_fakes::{GitServer, format_file_change};

use crate::harness::Project;

/// The `[[site]]` keys for a command that runs `NAME.sh`, once.
pub fn format_command_keys(name: &str, target_keys: &str) -> String {
    format!("retry.attempts = 1\ntarget = {{ kind = 'command', argv = ['sh', '-e', '{name}.sh'], {target_keys} }}")
}

/// Each of `sites` is a name, a script and target keys. All follow `acme/docs`, whose `index.md` has the text `first`.
pub async fn create_git_project(sites: &[(&str, &str, &str)]) -> (Project, GitServer) {
    let server = GitServer::start().await.unwrap();
    server.require_authentication();
    server.create_repo("acme/docs").unwrap();
    server.push("acme/docs", "main", &format_file_change("index.md", "first\n")).unwrap();

    let project = Project::new().await;
    std::fs::set_permissions(project.directory.path(), Permissions::from_mode(0o755)).unwrap();
    project.write_file("token", GitServer::TOKEN);
    let mut config = format!(
        "[[source]]\nname = 'forge'\nkind = 'git'\nurl = '{}'\nusername = '{}'\ntoken.file = 'token'\n",
        server.url,
        GitServer::USERNAME
    );
    for (name, script, target_keys) in sites {
        project.write_file(&format!("{name}.sh"), script);
        let keys = format!("source = 'forge'\n{}", format_command_keys(name, target_keys));
        config += &project.format_site(name, "acme/docs", &keys);
    }
    project.write_config(&config);
    (project, server)
}

/// Waits until the attempt of `site` has succeeded, and returns its output.
pub async fn wait_for_output(project: &Project, site: &str) -> String {
    let row = project.wait_for_row(site, |row| row["state"] == "live" || row["state"] == "dead").await;
    assert_eq!(row["state"], "live", "{row}");
    project.run_command(&format!("logs {site}")).await
}
