//! Verifies that the credential can read the checks that a site requires.

use anyhow::{Context, Result};
use headsync_config::Site;
use headsync_source::{Auth, Head, Source};

use crate::install::findings::Findings;

/// `authenticate` is called only if `site` requires checks, because an App creates a token for it.
pub async fn check_access_to_checks(
    findings: &mut Findings,
    site: &Site,
    client: &dyn Source,
    authenticate: impl AsyncFnOnce() -> Result<Auth>,
) {
    if site.require.checks.is_none() || site.repo.is_pattern() {
        return;
    }
    findings.record_result(
        format!("the checks of `{}`", site.name),
        async { read_head_checks(client, authenticate().await?, site).await }.await,
        "Let the credential read checks and commit statuses. Until it can, the site deploys no new commit.",
    );
}

async fn read_head_checks(client: &dyn Source, auth: Auth, site: &Site) -> Result<()> {
    let repo = client.get_repo_by_name(auth.clone(), site.repo.as_str()).await.result?;
    let repo = repo.with_context(|| format!("{} was not found", site.repo))?;
    let branch = site.branch.as_ref().unwrap_or(&repo.default_branch);
    if let Some(Head::At(head)) = client.get_head(auth.clone(), &repo.name, branch, None).await.result? {
        let checks = client.list_checks(auth, &repo.name, &head).await.result?;
        checks.with_context(|| format!("the checks of {head} were not found"))?;
    }
    Ok(())
}
