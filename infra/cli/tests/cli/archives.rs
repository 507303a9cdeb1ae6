//! The `archive_url` of an HTTP target.

use std::process::Stdio;
use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use headsync_app::{App, Ports};
use headsync_config::Secret;
use headsync_fakes::{Forge, GitLab, Gitea};
use headsync_http::{PrometheusMetrics, create_archive_router};
use headsync_model::Keyring;
use headsync_secrets::{LocalSecrets, OwnKey};
use headsync_server::{DataDirectory, LocalAdapters, RecoveryOptions};
use headsync_source_adapters::create_source_registry;
use rustix::process::Signal;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::harness::Project;

/// Returns a running server whose site `docs` sends its deploys to `target_url`, or else to the builder.
async fn start_project<F: Forge>(forge: &F, target_url: Option<&str>) -> Project {
    let mut project = Project::new().await;
    forge.create_repo("acme/docs").await.unwrap();
    project.write_file("token", forge.get_token());
    let url = target_url.unwrap_or(&project.builder.url);
    let keys = format!(
        "source = 'forge'\ntarget = {{ kind = 'http', url = '{url}', secret.env = 'DEPLOY_SECRET', archive = true }}"
    );
    let source = format!("name = 'forge'\nkind = '{}'\nurl = '{}'\ntoken.file = 'token'", F::KIND, forge.get_url());
    project.write_config(&format!("[[source]]\n{source}\n{}", project.format_site("docs", "acme/docs", &keys)));
    project.start_server().await;
    project
}

async fn wait_for_archive_url(project: &Project, sha: &str) -> String {
    project.wait_for_deploy(sha).await.payload["archive_url"].as_str().unwrap().to_owned()
}

async fn serve_on_loopback(router: Router) -> (String, JoinSet<std::io::Result<()>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let mut server = JoinSet::new();
    server.spawn(axum::serve(listener, router).into_future());
    (url, server)
}

pub async fn download_index_file(url: &str) -> String {
    let response = reqwest::get(url).await.unwrap().error_for_status().unwrap();
    assert_eq!(response.headers()["content-type"], "application/gzip");
    let mut command = tokio::process::Command::new("tar");
    command.args(["-xzO", "--wildcards", "*/index.md"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut tar = command.spawn().unwrap();
    tar.stdin.take().unwrap().write_all(&response.bytes().await.unwrap()).await.unwrap();
    String::from_utf8(tar.wait_with_output().await.unwrap().stdout).unwrap().trim().to_owned()
}

async fn assert_refused(url: &str, expected_status: u16, cause: &str) {
    let response = reqwest::get(url).await.unwrap();
    let status = response.status().as_u16();
    let body = response.text().await.unwrap();
    assert!(status == expected_status && body.contains(cause), "{url}: {status} {body}");
}

#[tokio::test]
#[ignore = "needs the pinned tools"]
async fn archive_url_yields_its_own_commit_from_gitea() {
    let forge = Gitea::start().await.unwrap();
    let project = start_project(&forge, None).await;
    project.wait_for_state("docs", "live").await;
    let mut urls = Vec::new();
    for text in ["First", "Second"] {
        let sha = forge.push("acme/docs", "main", text).await.unwrap();
        project.run_command("sweep").await;
        urls.push(wait_for_archive_url(&project, &sha).await);
    }
    assert_eq!([download_index_file(&urls[0]).await, download_index_file(&urls[1]).await], ["First", "Second"]);
    assert!(!urls[0].contains(forge.get_token()));
}

#[tokio::test]
async fn altered_expired_and_revoked_archive_urls_are_refused() {
    let forge = GitLab::start().await.unwrap();
    let project = start_project(&forge, None).await;
    project.wait_for_state("docs", "live").await;
    let sha = forge.push("acme/docs", "main", "Public").await.unwrap();
    project.run_command("sweep").await;
    let url = wait_for_archive_url(&project, &sha).await;
    assert_eq!(download_index_file(&url).await, "Public");

    let (base_url, path) = url.split_once("/archives/").unwrap();
    let fields: [&str; 5] = Vec::from_iter(path.split('/')).try_into().unwrap();
    let [site, repo, _, expiry, token] = fields;
    let other_sha = forge.push("acme/docs", "private", "Private").await.unwrap();
    let increment = |number: &str| (number.parse::<u64>().unwrap() + 1).to_string();
    let alterations = [
        (0, "blog".into()),
        (1, increment(repo)),
        (2, other_sha),
        (2, "private".into()),
        (3, increment(expiry)),
        (4, "0".repeat(token.len())),
    ];
    for (index, value) in &alterations {
        let mut altered = fields;
        altered[*index] = value;
        assert_refused(&format!("{base_url}/archives/{}", altered.join("/")), 401, "does not belong").await;
    }

    let now = jiff::Timestamp::now().as_second();
    assert!((800..=900).contains(&(expiry.parse::<i64>().unwrap() - now)), "{expiry} at {now}");
    let secrets = LocalSecrets { base_directory: project.directory.path().into() };
    let key = OwnKey::new(secrets, Secret::File("data/headsync.key".into()));
    let expired_token = key.compute_mac(&format!("archive {site} {repo} {sha} {now}")).await.unwrap();
    assert_refused(&format!("{base_url}/archives/{site}/{repo}/{sha}/{now}/{expired_token}"), 410, "expired").await;

    assert!(!project.export_store().await.contains(token));
    project.write_file("headsync.toml", &project.read_file("headsync.toml").replace(", archive = true", ""));
    project.run_command("apply").await;
    assert_refused(&url, 404, "has `archive = true`").await;
}

#[tokio::test]
async fn archive_url_is_masked_in_the_error_of_a_target_that_echoes_it() {
    let echo_url = async |payload: String| {
        let payload: serde_json::Value = serde_json::from_str(&payload).unwrap();
        (StatusCode::BAD_REQUEST, format!("cannot fetch {}", payload["archive_url"]))
    };
    let (target_url, _target) = serve_on_loopback(Router::new().fallback(echo_url)).await;
    let forge = GitLab::start().await.unwrap();
    let project = start_project(&forge, Some(&target_url)).await;
    let row = project.wait_for_state("docs", "retrying").await.to_string();
    assert!(row.contains("cannot fetch") && row.contains("***"), "{row}");
    assert!(!(row + &project.read_file("log")).contains("/archives/"));
}

/// The router is mounted as the admin function mounts it, with a lower limit.
#[tokio::test]
async fn archive_above_the_size_limit_is_refused() {
    let forge = GitLab::start().await.unwrap();
    let mut project = start_project(&forge, None).await;
    let row = project.wait_for_state("docs", "live").await;
    let url = wait_for_archive_url(&project, row["live"].as_str().unwrap()).await;
    project.stop_server(Signal::TERM).await;

    let directory = project.directory.path();
    let recovery = RecoveryOptions { is_restored: false, replace_key: false };
    let data = DataDirectory::open(&directory.join("data"), recovery).await.unwrap();
    let adapters = LocalAdapters::new(directory).unwrap();
    let app = App::new(Ports {
        scheduler: data.scheduler.clone(),
        metrics: Arc::new(PrometheusMetrics::default()),
        sources: create_source_registry(&adapters.secrets).unwrap(),
        targets: adapters.targets,
        public_url: None,
        archive_url: None,
    });
    let (base_url, _server) = serve_on_loopback(create_archive_router(Arc::new(app), 50)).await;
    assert_refused(&url.replace(&project.url, &base_url), 502, "50 bytes").await;
}
