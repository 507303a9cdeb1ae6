//! How a command or a request names one of a site's rollouts.

use headsync_config::Site;
use headsync_model::{RepoId, SourceId};
use headsync_storage::Error;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

/// Selects one of a site's rollouts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RolloutSelector {
    /// A repo's `owner/name` or numeric id. Selects one repo of a site that follows a pattern.
    pub repo: Option<String>,
    /// A pull request's number, which selects its preview. The default is production.
    pub pr: Option<u64>,
}

impl RolloutSelector {
    /// Fails if this selects production and `site` has none.
    pub fn check_site(&self, site: &Site) -> Result<(), Error> {
        if self.pr.is_some() || site.has_production() {
            return Ok(());
        }
        let name = &site.name;
        Err(Error::InvalidRequest(format!(
            "`{name}` has `previews = \"only\"` and no production: say which pull request with --pr"
        )))
    }

    /// The scoped id. `repo` may be a native id on `source`, or already scoped.
    pub(super) fn get_repo_id(&self, source: SourceId) -> Option<RepoId> {
        let id = self.repo.as_deref()?.parse().ok()?;
        Some(source.scope_id(id).unwrap_or(id))
    }

    pub(super) fn get_repo_name(&self) -> Option<&str> {
        self.repo.as_deref().filter(|repo| repo.parse::<RepoId>().is_err())
    }
}
