//! The `command` target's processes, and how the server stops and restarts around them.

use std::time::Duration;

use headsync_fakes::{Builder, GitHub, wait_until};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use serde_json::Value;

use crate::harness::{ADMIN_TOKEN, Project};

/// Far below a command's default timeout of ten minutes, and long enough for a loaded machine.
const TIMEOUT: Duration = Duration::from_secs(30);

/// The first run starts descendants in other groups and sessions, and waits. Each later run
/// records which of them are alive, and succeeds.
const SLOW_SCRIPT: &str = r#"
echo "$HEADSYNC_ID" >> runs
if [ -e pids ]; then
    for pid in $(cat pids); do grep -s '^State:.[^Z]' /proc/$pid/status >> survivors; done
    exit 0
fi
echo $PPID > supervisor
echo $$ > starting
sleep 50 & echo $! >> starting
timeout 50 sleep 50 & echo $! >> starting
(setsid sleep 50 & echo $! >> starting)
env -i setsid sleep 50 & echo $! >> starting
mv starting pids
wait
touch published
"#;

const WAIT_FOR_RELEASE: &str = "while [ -e deploy.sh ] && [ ! -e release ]; do sleep 0.05; done";

const ONE_ATTEMPT: &str = "retry = { attempts = 1 }";

fn format_target(target_keys: &str) -> String {
    format!("target = {{ kind = 'command', argv = ['sh', 'deploy.sh'], {target_keys} }}")
}

/// Starts a server whose site `docs` runs `script`.
async fn serve_script(script: &str, target_keys: &str, site_keys: &str) -> Project {
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    project.write_file("deploy.sh", script);
    project.write_config(&project.format_site(
        "docs",
        "acme/docs",
        &format!("{}\n{site_keys}", format_target(target_keys)),
    ));
    project.start_server().await;
    project
}

async fn wait_for_text(project: &Project, file_name: &str, expected: &str) -> String {
    let read_text = async || Some(project.read_file(file_name)).filter(|text| text.contains(expected));
    let text = wait_until(&format!("{expected:?} in {file_name}"), TIMEOUT, read_text).await;
    text.unwrap_or_else(|error| panic!("{error}\n{}", project.read_file("log")))
}

async fn wait_for_pids(project: &Project, file_name: &str) -> Vec<Pid> {
    let text = wait_for_text(project, file_name, "\n").await;
    text.lines().map(|line| Pid::from_raw(line.parse().unwrap()).unwrap()).collect()
}

fn is_alive(pid: Pid) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| !status.contains("State:\tZ"))
}

async fn wait_for_exit(pids: &[Pid]) {
    let have_exited = async || (!pids.iter().copied().any(is_alive)).then_some(());
    wait_until("the processes to exit", TIMEOUT, have_exited).await.unwrap();
}

async fn assert_repeated_without_overlap(project: &Project) {
    tokio::time::timeout(TIMEOUT, project.wait_for_state("docs", "live")).await.unwrap();
    let runs = project.read_file("runs");
    assert!(matches!(runs.lines().collect::<Vec<_>>()[..], [first, second] if first == second), "{runs}");
    assert_eq!(project.read_file("survivors"), "");
    assert!(!project.directory.path().join("published").exists());
}

async fn get_error(project: &Project) -> String {
    project.wait_for_state("docs", "dead").await;
    project.run_json("dead list").await[0]["error"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn sigkill_kills_every_descendant_and_restart_repeats_command() {
    let mut project = serve_script(SLOW_SCRIPT, "", ONE_ATTEMPT).await;
    let pids = wait_for_pids(&project, "pids").await;
    project.stop_server(Signal::KILL).await;
    wait_for_exit(&pids).await;
    wait_for_exit(&wait_for_pids(&project, "supervisor").await).await;

    project.start_server().await;
    assert_repeated_without_overlap(&project).await;
}

#[tokio::test]
async fn restart_waits_for_live_supervisor_and_kills_orphaned_command() {
    let mut project = serve_script(SLOW_SCRIPT, "", ONE_ATTEMPT).await;
    let pids = wait_for_pids(&project, "pids").await;
    let supervisor = wait_for_pids(&project, "supervisor").await[0];
    kill_process(project.server_pid(), Signal::STOP).unwrap();
    let is_stopped = async || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", project.server_id())).unwrap();
        let mut statuses =
            threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("status")).ok());
        statuses.all(|status| status.contains("State:\tT")).then_some(())
    };
    wait_until("the server to stop", TIMEOUT, is_stopped).await.unwrap();
    kill_process(supervisor, Signal::KILL).unwrap();
    project.stop_server(Signal::KILL).await;

    // The lock simulates a supervisor that is still killing its command.
    let run_file = project.directory.path().join("data/commands").read_dir().unwrap().next().unwrap().unwrap();
    let run_lock = std::fs::File::open(run_file.path()).unwrap();
    run_lock.lock().unwrap();
    project.start_server().await;
    project.wait_for_row("docs", |row| row["detail"].to_string().contains("has not exited yet")).await;
    assert!(pids.iter().copied().all(is_alive) && project.read_file("runs").lines().count() == 1);

    drop(run_lock);
    assert_repeated_without_overlap(&project).await;
}

#[tokio::test]
async fn command_is_killed_when_supervisor_dies() {
    let project = serve_script(SLOW_SCRIPT, "", ONE_ATTEMPT).await;
    let pids = wait_for_pids(&project, "pids").await;
    kill_process(wait_for_pids(&project, "supervisor").await[0], Signal::KILL).unwrap();
    let error = get_error(&project).await;
    assert!(error.contains("its supervisor process ended with signal: 9"), "{error}");
    assert!(!pids.into_iter().any(is_alive));
}

#[tokio::test]
async fn timeout_kills_every_descendant_before_retry() {
    let script = SLOW_SCRIPT.replace("mv starting", "(env -i setsid sleep 50 & echo $! >> starting)\nmv starting");
    let project = serve_script(&script, "timeout = '3s'", "retry = { first_delay = '1ms' }").await;
    assert_repeated_without_overlap(&project).await;
    assert!(project.run_command("history docs").await.contains("the command timed out after 3s"));
}

#[tokio::test]
async fn failure_kills_every_descendant_before_retry() {
    let project =
        serve_script(&SLOW_SCRIPT.replace("\nwait\n", "\nexit 1\n"), "", "retry = { first_delay = '1ms' }").await;
    assert_repeated_without_overlap(&project).await;
}

#[tokio::test]
async fn cancel_kills_every_descendant() {
    let project = serve_script(SLOW_SCRIPT, "", "").await;
    let pids = wait_for_pids(&project, "pids").await;
    project.run_command("cancel docs").await;
    wait_for_exit(&pids).await;
    assert!(!project.directory.path().join("published").exists());
}

#[tokio::test]
async fn background_process_of_successful_command_can_write_across_restarts() {
    let script =
        format!("echo $PPID > supervisor; ({WAIT_FOR_RELEASE}; yes | head -c 1000000 && echo done > result) &");
    let mut project = serve_script(&script, "", "").await;
    project.wait_for_state("docs", "live").await;
    for signal in [Signal::TERM, Signal::KILL] {
        project.stop_server(signal).await;
        project.start_server().await;
    }
    project.write_file("release", "");
    wait_for_text(&project, "result", "done").await;
    wait_for_exit(&wait_for_pids(&project, "supervisor").await).await;
}

#[tokio::test]
async fn requests_are_stored_while_shutdown_waits_for_command() {
    for signal in [Signal::TERM, Signal::HUP] {
        let script = format!("echo $HEADSYNC_SHA $HEADSYNC_CHANGED_IDS >> runs; {WAIT_FOR_RELEASE}");
        let mut project = serve_script(&script, "", "trigger_token.env = 'HEADSYNC_ADMIN_TOKEN'").await;
        wait_for_text(&project, "runs", "\n").await;
        kill_process(project.server_pid(), signal).unwrap();
        wait_for_text(&project, "log", "stopping").await;

        let head = project.push_and_deliver(1).await;
        let trigger = reqwest::Client::new().post(project.get_inbound_url("/sites/docs/trigger?id=post-7"));
        assert_eq!(trigger.bearer_auth(ADMIN_TOKEN).send().await.unwrap().status(), 202);
        assert_eq!(project.run_json("status").await[0]["state"], "deploying");
        project.write_file("release", "");
        // A further SIGHUP does not abort the graceful shutdown.
        assert!(project.stop_server(Signal::HUP).await.success());
        assert_eq!(project.read_file("runs").lines().count(), 1);

        project.start_server().await;
        project.wait_until_live("docs", &head).await;
        wait_for_text(&project, "runs", "post-7").await;
        assert!(!project.run_command("history docs").await.contains("attempt 2"));
    }
}

#[tokio::test]
async fn second_sigterm_kills_command() {
    let mut project = serve_script(SLOW_SCRIPT, "", "").await;
    let pids = wait_for_pids(&project, "pids").await;
    kill_process(project.server_pid(), Signal::TERM).unwrap();
    wait_for_text(&project, "log", "stopping").await;
    assert_eq!(project.stop_server(Signal::TERM).await.code(), Some(1));
    wait_for_exit(&pids).await;
}

#[tokio::test]
async fn sighup_is_ignored_under_nohup() {
    let project = Project::new().await;
    project.github.create_repo("acme/docs");
    project.write_config(&project.format_site("docs", "acme/docs", "[reconcile]\ninterval = '1s'"));
    let template = project.build_command("serve --listen 127.0.0.1:0");
    let template = template.as_std();
    let mut nohup = tokio::process::Command::new("nohup");
    nohup
        .arg(template.get_program())
        .args(template.get_args())
        .current_dir(project.directory.path())
        .kill_on_drop(true);
    nohup.env_clear().envs(template.get_envs().map(|(name, value)| (name, value.unwrap())));
    let log = std::fs::File::create(project.directory.path().join("log")).unwrap();
    let server = nohup.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
    wait_for_text(&project, "log", "listening").await;

    kill_process(Pid::from_raw(server.id().unwrap().cast_signed()).unwrap(), Signal::HUP).unwrap();
    project.wait_for_deploy(project.github.push(1, "main", "Edit").unwrap().sha()).await;
    assert!(!project.read_file("log").contains("stopping"));
}

#[tokio::test]
async fn command_concurrency_is_limited_to_16() {
    const SITE_COUNT: usize = 100;
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    let script =
        format!("mkdir -p running; touch running/$$; ls running | wc -l >> counts; {WAIT_FOR_RELEASE}; rm running/$$");
    project.write_file("deploy.sh", &script);
    let keys = format!("{}\n{ONE_ATTEMPT}", format_target(""));
    let sites = (0..SITE_COUNT).map(|index| project.format_site(&format!("site-{index}"), "acme/docs", &keys));
    project.write_config(&sites.collect::<String>());
    project.start_server().await;
    wait_for_text(&project, "counts", "16").await;
    // The interrupted commands must not keep their share of the limit.
    project.stop_server(Signal::KILL).await;
    let run_directory = project.directory.path().join("data/commands");
    let have_exited = async || run_directory.read_dir().unwrap().next().is_none().then_some(());
    wait_until("the commands to be killed", TIMEOUT, have_exited).await.unwrap();
    std::fs::remove_dir_all(project.directory.path().join("running")).unwrap();
    project.write_file("counts", "");
    project.start_server().await;
    wait_for_text(&project, "counts", "16").await;
    project.write_file("release", "");

    let are_all_live =
        async || (project.run_json("status --state live").await.as_array()?.len() == SITE_COUNT).then_some(());
    wait_until("every site to be live", 3 * TIMEOUT, are_all_live).await.unwrap();
    let counts: Vec<usize> = project.read_file("counts").lines().map(|line| line.trim().parse().unwrap()).collect();
    assert_eq!((counts.len(), counts.iter().max()), (SITE_COUNT, Some(&16)));
}

#[tokio::test]
async fn file_descriptor_exhaustion_consumes_no_attempt() {
    let keys = format!("{ONE_ATTEMPT}\ntrigger_token.env = 'HEADSYNC_ADMIN_TOKEN'");
    let project = serve_script("echo $HEADSYNC_CHANGED_IDS >> runs", "", &keys).await;
    project.wait_for_state("docs", "live").await;
    // This client's connection stays open while the server can accept no other.
    let client = reqwest::Client::new();
    let get_status = async || {
        let request = client.get(format!("{}/api/status", project.url)).bearer_auth(ADMIN_TOKEN);
        request.send().await.unwrap().json::<Value>().await.unwrap().to_string()
    };
    get_status().await;
    let original_limit = rustix::process::getrlimit(Resource::Nofile);
    let set_file_limit =
        |current| prlimit(Some(project.server_pid()), Resource::Nofile, Rlimit { current, ..original_limit });
    set_file_limit(Some(3)).unwrap();
    let trigger = client.post(project.get_inbound_url("/sites/docs/trigger?id=post-7")).bearer_auth(ADMIN_TOKEN);
    trigger.send().await.unwrap().error_for_status().unwrap().bytes().await.unwrap();
    let has_failed = async || get_status().await.contains("Too many open files").then_some(());
    wait_until("the spawn to fail", TIMEOUT, has_failed).await.unwrap();

    set_file_limit(original_limit.maximum).unwrap();
    wait_for_text(&project, "runs", "post-7").await;
}

#[tokio::test]
async fn missing_program_consumes_an_attempt() {
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    let keys = format!("target = {{ kind = 'command', argv = ['./missing', '--help'] }}\n{ONE_ATTEMPT}");
    project.write_config(&project.format_site("docs", "acme/docs", &keys));
    project.start_server().await;
    assert_eq!(get_error(&project).await, "could not start \"./missing\": No such file or directory (os error 2)");
}

#[tokio::test]
async fn command_receives_arguments_and_variables_without_shell_expansion() {
    const BRANCH: &str = "$(touch${IFS}injected)\"<&#é%/$HOME";
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    project.github.push(1, BRANCH, "Edit").unwrap();
    project.write_file(
        "deploy.sh",
        r#"echo "$HEADSYNC_SEQUENCE $HEADSYNC_REF [$HEADSYNC_PREVIOUS_SHA] $STAGE $# $*" > out"#,
    );
    let target = "target = { kind = 'command', argv = ['sh', 'deploy.sh', '--', '', '--help'], env.STAGE = 'live' }";
    project.write_config(&project.format_site("docs", "acme/docs", &format!("branch = '{BRANCH}'\n{target}")));
    project.start_server().await;
    project.wait_for_state("docs", "live").await;
    let output = project.read_file("out");
    let (sequence, rest) = output.split_once(' ').unwrap();
    assert!(sequence.parse::<u64>().is_ok());
    assert_eq!(rest, format!("refs/heads/{BRANCH} [] live 3 --  --help\n"));
    assert!(!project.directory.path().join("injected").exists());
}

#[tokio::test]
async fn failed_command_reports_output_tail_with_secrets_masked() {
    let script =
        format!("yes | head -c 5000000; echo $KEY {} $(cat retiring) {ADMIN_TOKEN} >&2; exit 3", GitHub::TOKEN);
    let project = serve_script(&script, "env.KEY.env = 'DEPLOY_SECRET'", ONE_ATTEMPT).await;
    let error = get_error(&project).await;
    assert!(error.starts_with("the command ended with exit status: 3: y"), "{error}");
    assert!(error.ends_with("*** *** ***\r ***") && error.len() < 700, "{error}");
    let all_output = project.export_store().await + &project.read_file("log");
    assert!(!all_output.contains(GitHub::TOKEN) && !all_output.contains(ADMIN_TOKEN));
}

#[tokio::test]
async fn variable_of_newly_applied_rules_is_hidden_from_commands() {
    let project =
        serve_script(&format!("echo [$DEPLOY_SECRET] >> runs; echo {}; exit 1", Builder::SECRET), "", ONE_ATTEMPT)
            .await;
    assert!(
        get_error(&project).await.contains(Builder::SECRET),
        "DEPLOY_SECRET is masked before any configuration names it"
    );
    project.write_file("rules", "X-GitHub-Event: issues\nPOST http://127.0.0.1:9/${env.DEPLOY_SECRET}");
    project.write_file("headsync.toml", &(project.read_file("headsync.toml") + "[router]\nrules = 'rules'"));
    project.run_command("apply").await;
    project.run_command("redeploy docs").await;
    wait_for_text(&project, "runs", "[]").await;
    assert!(get_error(&project).await.ends_with("***"));
}

#[tokio::test]
async fn webhook_secret_with_trailing_newline_verifies() {
    let project = Project::new().await;
    project.github.create_repo("acme/docs");
    project.write_config(&project.format_site("docs", "acme/docs", ""));
    let mut serve = project.build_command("serve --listen 127.0.0.1:0");
    serve.env("WEBHOOK_SECRET", format!("{}\n", GitHub::WEBHOOK_SECRET));
    let _server = serve.stderr(std::fs::File::create(project.directory.path().join("log")).unwrap()).spawn().unwrap();
    let log = wait_for_text(&project, "log", "listening on ").await;
    let url = log.split_once("listening on ").unwrap().1.lines().next().unwrap();
    project.github.state().hook_url = format!("{url}/github");
    project.push_and_deliver(1).await;
}

/// Without `CAP_KILL`, root gets EPERM for another user's process, as any user does after `sudo`.
#[tokio::test]
async fn process_of_another_user_blocks_neither_report_nor_later_commands() {
    if !rustix::process::geteuid().is_root() {
        eprintln!("skipped: only root can start a process as another user");
        return;
    }
    let project = Project::new().await;
    project.write_file("run-file", "");
    let script = "setpriv --reuid 65534 sh -c 'echo started; exec sleep 90' > started & echo $! > pids
                  until [ -s started ]; do sleep 0.05; done; echo broken; exit 3";
    let (mut socket, supervisor_socket) = tokio::net::UnixStream::pair().unwrap();
    let _supervisor = tokio::process::Command::new("setpriv")
        .args(["--bounding-set=-kill", "--inh-caps=-kill", env!("CARGO_BIN_EXE_headsync")])
        .args(["supervise", "--", "sh", "-c", script])
        .env("HEADSYNC_RUN_FILE", "run-file")
        .current_dir(project.directory.path())
        .stdin(std::os::fd::OwnedFd::from(supervisor_socket.into_std().unwrap()))
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    tokio::io::AsyncWriteExt::write_all(&mut socket, b"{\"environment\":[]}\n").await.unwrap();
    let pid = wait_for_pids(&project, "pids").await[0];

    let mut report = String::new();
    let read_report = tokio::io::AsyncReadExt::read_to_string(&mut socket, &mut report);
    tokio::time::timeout(TIMEOUT / 2, read_report).await.expect("no report was sent").unwrap();
    let (frames, report) = report.split_once("\0\0").unwrap();
    assert_eq!(frames, "\0\x07broken\n");
    let report: Value = serde_json::from_str(report).unwrap();
    assert_eq!(report["Exited"], serde_json::json!({ "wait_status": 3 << 8, "has_live_descendants": true }));

    let run_file = project.directory.path().join("run-file");
    assert!(run_file.exists());
    wait_until("the run file to be deleted", 2 * TIMEOUT, async || (!run_file.exists()).then_some(())).await.unwrap();
    assert!(is_alive(pid));
    kill_process(pid, Signal::KILL).unwrap();
}
