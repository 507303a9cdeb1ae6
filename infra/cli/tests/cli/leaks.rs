//! Sets a canary secret in every key that takes a secret, and searches all output and stored state for it.

use headsync_fakes::{Builder, GitHub, Webhook, wait_until};
use rustix::process::Signal;
use serde_json::json;

use crate::app;
use crate::harness::{Project, TIMEOUT};
use crate::stack::{apply_to_stack, lock_stack};

const CANARY: &str = "CANARY-0123456789";

/// Every target fails, because error messages are the likeliest leak. Returns the site names.
fn configure_canary_secrets(project: &Project, has_commands: bool) -> Vec<&'static str> {
    let url = &project.builder.url;
    project.builder.set_response(500, &[("location", CANARY)]);
    project.write_file("token", CANARY);
    project.write_file("url", &format!("{url}/open/{CANARY}?key={CANARY}"));
    project.write_file("closed", &format!("http://user:{CANARY}@127.0.0.1:9/{CANARY}"));
    let request = format!("POST {url}/open/${{env.DEPLOY_SECRET}}?key=${{env.WEBHOOK_SECRET}}");
    project.write_file("rules", &format!("X-GitHub-Event: issues\nLOG ${{env.WEBHOOK_SECRET}}\n{request}"));
    let targets = [
        ("http", "kind = 'http', url.file = 'url', secret.file = 'token', headers.X-Key.file = 'token'".into()),
        ("hook", "kind = 'hook', url.file = 'url'".into()),
        ("closed", "kind = 'hook', url.file = 'closed'".into()),
        ("jenkins", format!("kind = 'jenkins', url = '{url}', job = 'j', user = 'u', token.file = 'token'")),
        (
            "gitlab",
            format!(
                "kind = 'gitlab', url = '{url}', project = 'p', ref = 'main', trigger_token.file = 'token', api_token.file = 'token'"
            ),
        ),
        ("command", "kind = 'command', argv = ['sh', '-c', 'echo $KEY; exit 1'], env.KEY.file = 'token'".into()),
    ];
    let targets = if has_commands { &targets[..] } else { &targets[..targets.len() - 1] };
    let site = |(name, target): &(&str, String)| {
        let keys = format!("target = {{ {target} }}\nretry.attempts = 1\ntrigger_token.file = 'token'");
        project.format_site(name, "acme/canary", &keys)
    };
    project.write_config(&format!(
        "{}[outbound]\nallow = ['127.0.0.1']\n\
         [call]\ntoken.file = 'token'\ndestinations.named.file = 'url'\nretry.attempts = 1\n\
         [router]\nrules = 'rules'\nsecret.file = 'token'\nretry.attempts = 1\n{}",
        app::install_app(project),
        targets.iter().map(site).collect::<String>()
    ));
    project.github.create_repo("acme/canary");
    targets.iter().map(|(name, _)| *name).collect()
}

async fn collect_output(project: &Project, sites: &[&str]) -> String {
    let client = reqwest::Client::new();
    let mut all_output = String::new();
    for webhook in ["named".into(), format!("{}/open/{CANARY}", project.builder.url), format!("ftp://{CANARY}")] {
        let call = client.get(project.get_inbound_url(&format!("/call?token={CANARY}&debounce=0&webhook={webhook}")));
        all_output += &call.send().await.unwrap().text().await.unwrap();
    }
    assert_eq!(project.github.deliver(&Webhook::new("issues", json!({}))).await, 202);
    let are_all_dead =
        async || (project.run_json("dead list").await.as_array().unwrap().len() >= sites.len() + 3).then_some(());
    wait_until("a dead letter of each site, call and event", TIMEOUT, are_all_dead).await.unwrap();

    let event = project.run_json("event list").await[0]["id"].as_str().unwrap().to_owned();
    let general_commands = ["status", "status --json", "dead list --json", "doctor", "check", "apply", "sweep"];
    let event_commands = [format!("event show {event}"), format!("event replay {event} --dry")];
    let site_commands = sites.iter().flat_map(|site| [format!("why {site}"), format!("history {site}")]);
    for line in general_commands.map(String::from).into_iter().chain(event_commands).chain(site_commands) {
        let output = project.run_unchecked(&line).await;
        all_output += &String::from_utf8_lossy(&[output.stdout, output.stderr].concat());
    }
    for path in sites.iter().map(|site| format!("site?name={site}")).chain(["".into(), "metrics".into()]) {
        let page =
            client.get(format!("{}/{path}", project.url.trim_end_matches('/'))).bearer_auth(&project.admin_token);
        all_output += &page.send().await.unwrap().error_for_status().unwrap().text().await.unwrap();
    }
    all_output + &project.export_store().await
}

fn assert_no_secret_in(project: &Project, text: &str) {
    let key = project.read_file("app.pem").lines().nth(1).unwrap()[100..140].to_owned();
    for secret in [CANARY, &project.admin_token, GitHub::WEBHOOK_SECRET, &Builder::SECRET[..40], "ghs_5_", &key] {
        let get_context = |offset: usize| {
            &text[text.floor_char_boundary(offset.saturating_sub(100))..text.floor_char_boundary(offset + 50)]
        };
        assert_eq!(text.find(secret).map(get_context), None);
    }
    assert!(project.builder.requests().iter().any(|request| request.get_header("x-key") == CANARY));
}

#[tokio::test]
async fn server_leaks_no_secret_in_output_or_store() {
    let mut project = Project::new().await;
    let sites = configure_canary_secrets(&project, true);
    project.start_server().await;
    let all_output = collect_output(&project, &sites).await;
    project.stop_server(Signal::TERM).await;
    let database = std::fs::read(project.directory.path().join("data/headsync.db")).unwrap();
    assert_no_secret_in(&project, &(all_output + &project.read_file("log") + &String::from_utf8_lossy(&database)));
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_leaks_no_secret_in_output_or_store() {
    let (_lock, project) = lock_stack(950).await;
    let sites = configure_canary_secrets(&project, false);
    apply_to_stack(&project, "apply").await;
    let all_output = collect_output(&project, &sites).await;
    let logs = "import boto3; logs = boto3.client('logs'); \
                [print(logs.filter_log_events(logGroupName=g['logGroupName'])) for g in logs.describe_log_groups()['logGroups']]";
    let mut python = tokio::process::Command::new(crate::harness::get_tool_path("emulator/bin/python"));
    let logs = String::from_utf8(python.args(["-c", logs]).output().await.unwrap().stdout).unwrap();
    assert!(logs.contains("the attempt failed"), "{logs}");
    assert_no_secret_in(&project, &(all_output + &logs));
}
