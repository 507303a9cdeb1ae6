//! Checks a personal token, and its access to each site's repo.

use headsync_config::{Config, Site};
use headsync_source::{Head, Source};

use super::webhook::WebhookChecker;
use crate::install::findings::{Findings, MAX_ITEMS_CHECKED};
use crate::install::github::GitHubSession;
use crate::install::source::list_source_sites;

pub async fn check_token(
    findings: &mut Findings,
    github: &GitHubSession,
    config: &Config,
    webhooks: &WebhookChecker<'_>,
) {
    let user = github.get_json("user").await;
    if findings.record_result("the token", user, "Set `token` to a token that has not expired.").is_none() {
        return;
    }
    let sites = list_source_sites(config, &github.auth.config);
    for site in sites.filter(|site| !site.repo.is_pattern()).take(MAX_ITEMS_CHECKED) {
        check_repo_access(findings, github, site).await;
    }
    webhooks.check_owner_webhooks(findings).await;
}

async fn check_repo_access(findings: &mut Findings, github: &GitHubSession, site: &Site) {
    let repo_name = site.repo.as_str();
    let Some(repo) = findings.record_result(
        format!("access to {repo_name}"),
        github.get_json(&format!("repos/{repo_name}")).await,
        "Check `repo`, and give the token access to it.",
    ) else {
        return;
    };
    let branch = site.branch.as_deref().or(repo["default_branch"].as_str()).unwrap_or_default();
    let response = github.client.get_head(github.auth.clone(), repo_name, branch, None).await;
    let error = match response.result {
        Ok(Some(Head::At(_))) => {
            let low_quota = response.quota.filter(|quota| quota.remaining < quota.limit / 10);
            low_quota.map(|quota| format!("only {} requests of the quota are left", quota.remaining))
        }
        Ok(Some(Head::NoBranch)) => Some("there is no such branch".into()),
        Ok(None) => Some("the token may not read its contents".into()),
        Err(error) => Some(error.to_string()),
    };
    findings.record(
        format!("the branch of `{}`, and the quota", site.name),
        error,
        "Check `branch`, and use a dedicated token that can read contents.",
    );
    if site.previews {
        findings.record_result(
            format!("the pull requests of {repo_name}"),
            github.get_json(&format!("repos/{repo_name}/pulls")).await,
            "Let the token read pull requests.",
        );
    }
}
