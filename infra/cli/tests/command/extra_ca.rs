//! `HEADSYNC_EXTRA_CA_FILE`, for each outbound client. The CA `system` stands for the public roots.

use std::process::Stdio;

use headsync_fakes::{Builder, wait_until};
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::fixture::{create_git_project, wait_for_output};
use crate::harness::{Project, TIMEOUT};

/// Returns an HTTPS URL for the server at `http_url`, with a certificate from the CA `ca_name`.
async fn start_tls_proxy(project: &Project, ca_name: &str, http_url: &str) -> (String, Child) {
    let mut command = Command::new("python3");
    command.args(["-c", include_str!("tls_proxy.py"), ca_name, http_url.rsplit_once(':').unwrap().1]);
    command.current_dir(project.directory.path()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut proxy = command.spawn().unwrap();
    let port = BufReader::new(proxy.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    (format!("https://127.0.0.1:{port}"), proxy)
}

fn set_path_variable(project: &mut Project, name: &'static str, file_name: &str) {
    project.extra_variables.insert(name, project.directory.path().join(file_name).display().to_string());
}

fn replace_in_config(project: &Project, old: &str, new: &str) {
    project.write_file("headsync.toml", &project.read_file("headsync.toml").replace(old, new));
}

#[tokio::test]
async fn extra_ca_is_trusted_for_github_targets_probes_and_rules() {
    let mut project = Project::new().await;
    let repo_id = project.github.create_repo("acme/docs");
    let public_builder = Builder::start().await.unwrap();
    let (github_url, _github_proxy) = start_tls_proxy(&project, "extra", &project.github.url).await;
    let (builder_url, _builder_proxy) = start_tls_proxy(&project, "extra", &project.builder.url).await;
    let (public_url, _public_proxy) = start_tls_proxy(&project, "system", &public_builder.url).await;
    let probe = format!("confirm = {{ by = 'probe', url = '{builder_url}/version' }}");
    let public_target = format!("target = {{ kind = 'http', url = '{public_url}', secret.env = 'DEPLOY_SECRET' }}");
    let sites =
        project.format_site("docs", "acme/docs", &probe) + &project.format_site("public", "acme/docs", &public_target);
    project.write_file("webhooks.rules", &format!("POST {builder_url}/routed\n"));
    project.write_config(&format!("[router]\nrules = 'webhooks.rules'\n{sites}"));
    replace_in_config(&project, &format!("'{}'", project.github.url), &format!("'{github_url}'"));
    replace_in_config(&project, &format!("'{}/", project.builder.url), &format!("'{builder_url}/"));
    set_path_variable(&mut project, "SSL_CERT_FILE", "system.pem");
    set_path_variable(&mut project, "HEADSYNC_EXTRA_CA_FILE", "extra.pem");

    project.start_server().await;
    project.wait_for_deploy(&project.github.first_commit).await;
    project.builder.set_version_page(&project.github.first_commit);
    project.wait_for_state("docs", "live").await;
    project.wait_for_state("public", "live").await;
    project.push_and_deliver(repo_id).await;
    let find_routed = async || project.builder.requests().into_iter().find(|request| request.uri.path() == "/routed");
    wait_until("the rule's request", TIMEOUT, find_routed).await.unwrap();
}

#[tokio::test]
async fn git_source_and_checkout_trust_the_extra_ca_and_the_system_roots() {
    for ca_name in ["extra", "system"] {
        let (mut project, server) =
            create_git_project(&[("docs", r#"cat "$HEADSYNC_CHECKOUT/index.md""#, "checkout = true")]).await;
        let (extra_url, _extra_proxy) = start_tls_proxy(&project, "extra", &server.url).await;
        let (system_url, _system_proxy) = start_tls_proxy(&project, "system", &server.url).await;
        let url = if ca_name == "extra" { extra_url } else { system_url };
        replace_in_config(&project, &format!("'{}'", server.url), &format!("'{url}'"));
        set_path_variable(&mut project, "SSL_CERT_FILE", "system.pem");
        if ca_name == "extra" {
            project.start_server().await;
            let find_error = async || project.read_file("log").contains("UnknownIssuer").then_some(());
            wait_until("the certificate error", TIMEOUT, find_error).await.unwrap();
            project.stop_server(Signal::TERM).await;
            std::fs::remove_dir_all(project.directory.path().join("data")).unwrap();
        }
        set_path_variable(&mut project, "HEADSYNC_EXTRA_CA_FILE", "extra.pem");
        project.start_server().await;
        assert_eq!(wait_for_output(&project, "docs").await, "first\n", "{ca_name}");
    }
}

#[tokio::test]
async fn unusable_extra_ca_file_is_an_error() {
    let mut project = Project::new().await;
    project.write_config("");
    project.write_file("empty.pem", "");
    project.write_file("invalid.pem", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
    for (file_name, cause) in [
        ("missing.pem", "missing.pem: No such file"),
        ("empty.pem", "empty.pem: the file has no PEM certificate"),
        ("invalid.pem", "invalid.pem: a certificate is not valid X.509"),
    ] {
        set_path_variable(&mut project, "HEADSYNC_EXTRA_CA_FILE", file_name);
        project.assert_fails("check", cause).await;
    }
}
