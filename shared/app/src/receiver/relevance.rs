//! Decides whether any site has a use for a webhook.
//!
//! A repo may have been renamed since its sites were configured, so if no site matches the name in the
//! webhook, the repo's stored subscribers are checked too.

use headsync_config::{Config, Site};
use headsync_deployer::repository::RepositoryStore;
use headsync_model::{SourceId, WebhookEvent, WebhookRepoInfo};
use headsync_storage::Error;

/// Returns `None` if `event`, whose ids are scoped, has to be stored.
pub(super) async fn find_reason_to_ignore(
    repositories: &RepositoryStore,
    config: &Config,
    event: &WebhookEvent,
) -> Result<Option<String>, Error> {
    Ok(match event {
        WebhookEvent::Push { repo, branch, .. } if !is_branch_followed(repositories, config, repo, branch).await? => {
            Some(format!("no site follows the branch {branch:?} of {}", repo.name))
        }
        WebhookEvent::PullRequest { repo, .. } if !has_previews(repositories, config, repo).await? => {
            Some(format!("no site has previews of {}", repo.name))
        }
        WebhookEvent::Checks { repo, .. } if !requires_checks(repositories, config, repo).await? => {
            Some(format!("no site requires checks of {}", repo.name))
        }
        WebhookEvent::Tag(repo) if !follows_tags(repositories, config, repo).await? => {
            Some(format!("no site follows the tags of {}", repo.name))
        }
        WebhookEvent::Repo(repo) if !is_repo_followed(repositories, config, repo).await? => {
            Some(format!("no site follows {}", repo.name))
        }
        WebhookEvent::Installation(id)
            if !config.sources.find_by_scoped_id(*id).is_some_and(|source| source.is_app()) =>
        {
            Some("headsync is not configured as an App".into())
        }
        _ => None,
    })
}

fn find_sites<'a>(config: &'a Config, repo: &'a WebhookRepoInfo) -> impl Iterator<Item = &'a Site> {
    config.sites.find_by_repo(SourceId::from_scoped_id(repo.id), &repo.name)
}

async fn is_branch_followed(
    repositories: &RepositoryStore,
    config: &Config,
    repo: &WebhookRepoInfo,
    branch: &str,
) -> Result<bool, Error> {
    let is_default = repo.default_branch.as_deref().is_none_or(|default_branch| default_branch == branch);
    if !is_default && !config.sites.has_site_for_branch(branch) {
        return Ok(false);
    }
    let follows_branch = |site: &Site| site.branch.as_deref().map_or(is_default, |site_branch| site_branch == branch);
    has_site(repositories, config, repo, follows_branch).await
}

async fn has_previews(repositories: &RepositoryStore, config: &Config, repo: &WebhookRepoInfo) -> Result<bool, Error> {
    Ok(config.sites.has_preview_site() && has_site(repositories, config, repo, |site| site.previews).await?)
}

async fn requires_checks(
    repositories: &RepositoryStore,
    config: &Config,
    repo: &WebhookRepoInfo,
) -> Result<bool, Error> {
    Ok(config.sites.has_check_site()
        && has_site(repositories, config, repo, |site| site.require.checks.is_some()).await?)
}

async fn follows_tags(repositories: &RepositoryStore, config: &Config, repo: &WebhookRepoInfo) -> Result<bool, Error> {
    Ok(config.sites.has_tag_site()
        && has_site(repositories, config, repo, |site| site.get_tag_selector().is_some()).await?)
}

/// Whether `predicate` is true of a site of `repo`.
async fn has_site(
    repositories: &RepositoryStore,
    config: &Config,
    repo: &WebhookRepoInfo,
    predicate: impl Fn(&Site) -> bool + Send + Sync,
) -> Result<bool, Error> {
    Ok(find_sites(config, repo).any(&predicate)
        || repositories.load_repo(repo.id).await?.list_sites(config).any(&predicate))
}

async fn is_repo_followed(
    repositories: &RepositoryStore,
    config: &Config,
    repo: &WebhookRepoInfo,
) -> Result<bool, Error> {
    Ok(find_sites(config, repo).next().is_some() || repositories.load_repo(repo.id).await?.has_subscribers())
}

/// The paths by which sites of `source` name the git remote `path`, with or without `.git`.
pub(super) fn list_followed_paths(config: &Config, source: SourceId, path: &str) -> Vec<String> {
    let path = path.trim_matches('/');
    let name = path.strip_suffix(".git").unwrap_or(path);
    let paths = [name.to_owned(), format!("{name}.git")];
    paths.into_iter().filter(|path| config.sites.find_by_repo(source, path).next().is_some()).collect()
}
