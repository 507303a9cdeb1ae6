//! Checks a `[[source]]`: its token, each site's repo and branch, and its webhooks.

use std::sync::Arc;

use headsync_config::{Config, Site, SourceConfig};
use headsync_forge_http::{Hook, Setup};
use headsync_secrets::Secrets;
use headsync_source::{Auth, Head, Source, SourceError};
use url::Url;

use super::checks::check_access_to_checks;
use super::patterns::check_patterns;
use super::webhook::is_headsync_url;
use crate::install::findings::{Findings, MAX_ITEMS_CHECKED, describe_names};
use crate::install::source::{
    WebhookOwner, create_setup_client, get_webhook_path, list_owner_sites, list_source_sites, list_webhook_owners,
    select_optional_events,
};

pub struct SourceChecker<'a> {
    pub config: &'a Config,
    pub source: &'a Arc<SourceConfig>,
    pub adapter: &'a dyn Source,
    pub expected_url: Option<&'a Url>,
}

impl SourceChecker<'_> {
    pub async fn check_source(&self, findings: &mut Findings, secrets: &Arc<Secrets>) {
        let setup_client = create_setup_client(self.source.kind, secrets);
        if let Some(client) = &setup_client {
            let result = client.verify_token(&self.create_auth()).await;
            let check = format!("the token of {}", self.source.get_label());
            let fix = "Check `url`, and set `token` to a token that has not expired.";
            if findings.record_result(check, result.map_err(|error| self.describe_error(&error)), fix).is_none() {
                return;
            }
        }
        let sites = list_source_sites(self.config, self.source).filter(|site| !site.repo.is_pattern());
        for site in sites.take(MAX_ITEMS_CHECKED) {
            self.check_site(findings, site).await;
        }
        if let Some(client) = &setup_client
            && !self.source.webhook_secrets.is_empty()
        {
            for owner in list_webhook_owners(self.config, self.source).into_iter().take(MAX_ITEMS_CHECKED) {
                self.check_webhook(findings, &**client, &owner).await;
            }
        }
    }

    async fn check_site(&self, findings: &mut Findings, site: &Site) {
        let repo = match self.adapter.get_repo_by_name(self.create_auth(), site.repo.as_str()).await.result {
            Ok(repo) => repo.ok_or_else(|| "the repo was not found".into()),
            Err(error) => Err(self.describe_error(&error)),
        };
        let Some(repo) = findings.record_result(
            format!("access to {} on {}", site.repo, self.source.get_label()),
            repo,
            "Check `repo` and the source's `url`, and give the source a `token` that can read the repo.",
        ) else {
            return;
        };
        let branch = site.branch.as_ref().unwrap_or(&repo.default_branch);
        let head = match self.adapter.get_head(self.create_auth(), &repo.name, branch, None).await.result {
            Ok(Some(Head::At(_))) => Ok(()),
            Ok(Some(Head::NoBranch)) => Err(format!("there is no branch {branch:?}")),
            Ok(None) => Err("the token may not read its contents".into()),
            Err(error) => Err(self.describe_error(&error)),
        };
        let fix = "Check `branch`, and use a token that can read contents.";
        if findings.record_result(format!("the branch of `{}`", site.name), head, fix).is_some() {
            check_patterns(findings, site, self.adapter, async || Ok(self.create_auth())).await;
            check_access_to_checks(findings, site, self.adapter, async || Ok(self.create_auth())).await;
        }
    }

    async fn check_webhook(&self, findings: &mut Findings, client: &dyn Setup, owner: &WebhookOwner) {
        // The token does not need permission to list webhooks. Without it, they cannot be checked.
        let Ok(mut hook) = self.find_hook(client, owner).await else { return };
        if hook.is_none()
            && let Some((organization, _)) = owner.get_name().split_once('/')
        {
            hook = self.find_hook(client, &WebhookOwner::Organization(organization.into())).await.unwrap_or(None);
        }
        let has_previews = list_owner_sites(self.config, self.source, owner).any(|site| site.previews);
        let required = select_optional_events(self.config, self.source, owner);
        let error = match hook {
            None => Some("no active webhook points to headsync".into()),
            Some(hook) => {
                let events = [
                    ("push", !hook.has_push_events),
                    ("pull request", has_previews && !hook.has_pull_events),
                    ("tag", required.has_tags && !hook.optional_events.has_tags),
                    ("status or job and pipeline", required.has_checks && !hook.optional_events.has_checks),
                ];
                let missing = events.into_iter().filter_map(|(name, is_missing)| is_missing.then_some(name));
                describe_names("it lacks the events", missing)
            }
        };
        findings.record(
            format!("the webhook of {} on {}", owner.get_name(), self.source.get_label()),
            error,
            &format!("Run `headsync init --webhook-url https://HOST{}`.", get_webhook_path(self.source)),
        );
    }

    async fn find_hook(&self, client: &dyn Setup, owner: &WebhookOwner) -> Result<Option<Hook>, SourceError> {
        let hooks = client.list_hooks(&self.create_auth(), owner.as_hook_owner()).await?;
        Ok(hooks.into_iter().find(|hook| hook.is_active && is_headsync_url(&hook.url, self.source, self.expected_url)))
    }

    fn create_auth(&self) -> Auth {
        Auth { config: Arc::clone(self.source), encrypted_token: None }
    }

    fn describe_error(&self, error: &SourceError) -> String {
        error.describe(&self.source.get_label())
    }
}
