//! `user`, and what a command can read of the server's.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;

use headsync_fakes::wait_until;
use rustix::process::geteuid;

use crate::fixture::{create_git_project, wait_for_output};
use crate::harness::{Project, TIMEOUT};

const NOBODY_UID: u32 = 65534;

/// Prints `denied` for the supervisor and for the server, and `readable` for the command itself.
const READ_ENVIRONMENTS: &str = r#"
for pid in $PPID $(awk '/^PPid/ { print $2 }' /proc/$PPID/status) $$; do
    test -d /proc/$pid
    if cat /proc/$pid/environ > /dev/null 2>&1; then echo readable; else echo denied; fi
done"#;

const EXPECTED_ENVIRONMENTS: &str = "denied\ndenied\nreadable\n";

fn is_root() -> bool {
    let is_root = geteuid().is_root();
    if !is_root {
        eprintln!("skipped: only root can start a process as another user");
    }
    is_root
}

/// The `serve` command for a user other than root, who may be unable to reach the build directory.
fn build_unprivileged_server(project: &Project) -> tokio::process::Command {
    let root_command = project.build_command("serve");
    let mut command = tokio::process::Command::new("/proc/self/fd/0");
    command.stdin(File::open(root_command.as_std().get_program()).unwrap()).env_clear().kill_on_drop(true);
    command.envs(root_command.as_std().get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.args(["serve", "--listen", "127.0.0.1:0"]).current_dir(project.directory.path());
    if geteuid().is_root() {
        std::os::unix::fs::chown(project.directory.path(), Some(NOBODY_UID), None).unwrap();
        command.uid(NOBODY_UID).gid(NOBODY_UID);
    }
    command
}

#[tokio::test]
async fn command_of_the_same_user_cannot_read_the_environment_of_its_ancestors() {
    let (mut project, _server) = create_git_project(&[("docs", READ_ENVIRONMENTS, "")]).await;
    project.start_server().await;
    assert_eq!(wait_for_output(&project, "docs").await, EXPECTED_ENVIRONMENTS);
}

#[tokio::test]
async fn unprivileged_server_hides_its_environment_and_removes_read_only_leftovers() {
    let script = format!("{READ_ENVIRONMENTS}\ncd $HEADSYNC_CHECKOUT; mkdir -p a/b; chmod 000 a/b a .; pwd");
    let (mut project, _server) = create_git_project(&[("docs", &script, "checkout = true")]).await;
    let log = File::create(project.directory.path().join("log")).unwrap();
    let _process = build_unprivileged_server(&project).stderr(log).spawn().unwrap();
    let read_url =
        async || Some(project.read_file("log").split_once("listening on ")?.1.split_once('\n')?.0.to_owned());
    project.url = wait_until("the server to listen", TIMEOUT, read_url).await.unwrap();
    let output = wait_for_output(&project, "docs").await;
    let tree = output.strip_prefix(EXPECTED_ENVIRONMENTS).unwrap_or_else(|| panic!("{output}")).trim();
    let names: Vec<_> = std::fs::read_dir(tree).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(names, ["index.md"]);
}

#[tokio::test]
async fn command_runs_as_the_user_and_reads_only_its_own_checkout() {
    if !is_root() {
        return;
    }
    let script = format!(
        r#"id; echo "$HOME $USER [$WEBHOOK_SECRET$AWS_REGION]"
        {READ_ENVIRONMENTS}
        until [ -s other-path ]; do sleep 0.05; done
        for path in data/headsync.db data/headsync.db-wal data/headsync.key data/logs data/checkouts data/commands \
            "$(cat other-path)/index.md" "$(dirname "$HEADSYNC_CHECKOUT").git"; do
            if [ -r "$path" ]; then echo "$path"; fi
        done
        cd "$HEADSYNC_CHECKOUT"; ls; cat index.md; echo changed > index.md; mkdir public"#
    );
    let (mut project, _server) = create_git_project(&[
        ("docs", &script, "checkout = true, user = 'nobody'"),
        ("other", "echo $HEADSYNC_CHECKOUT > other-path", "checkout = true"),
    ])
    .await;
    project.start_server().await;
    let mut describe_user = tokio::process::Command::new("sh");
    let identity = describe_user.args(["-c", "id nobody; echo ~nobody nobody []"]).output().await.unwrap().stdout;
    let expected = format!("{}{EXPECTED_ENVIRONMENTS}index.md\nfirst\n", String::from_utf8(identity).unwrap());
    assert_eq!(wait_for_output(&project, "docs").await, expected);
    assert!(project.directory.path().join("data/headsync.db-wal").exists());

    let sequence = project.wait_for_state("docs", "live").await["sequence"].clone();
    project.run_command("redeploy docs").await;
    project.wait_for_row("docs", |row| row["sequence"] != sequence).await;
    assert_eq!(wait_for_output(&project, "docs").await, expected);
}

#[tokio::test]
async fn unusable_user_is_reported_with_the_cause() {
    for (user, cause) in [("no-such-user", "does not exist on this machine"), ("root", "has uid 0")] {
        let (project, _server) = create_git_project(&[("docs", "", &format!("user = '{user}'"))]).await;
        project.assert_fails("check", cause).await;
    }
    let (project, _server) = create_git_project(&[("docs", "", "user = 'daemon'")]).await;
    let error = String::from_utf8(build_unprivileged_server(&project).output().await.unwrap().stderr).unwrap();
    assert!(error.contains("cannot switch to the `user` \"daemon\": the server must run as root"), "{error}");
}

#[tokio::test]
async fn checkout_below_a_private_directory_is_reported() {
    if !is_root() {
        return;
    }
    let (mut project, _server) = create_git_project(&[("docs", "", "checkout = true, user = 'nobody'")]).await;
    std::fs::set_permissions(project.directory.path(), Permissions::from_mode(0o700)).unwrap();
    project.start_server().await;
    let row = project.wait_for_state("docs", "dead").await;
    assert!(row["detail"].to_string().contains("cannot enter a parent of the data directory"), "{row}");
}
