//! Opens a source client for a repo id.

use headsync_config::Config;
use headsync_model::{Key, RepoId, SourceId, boxed_future, to_native_id};
use headsync_source::{ApiCallError, ClientFactory, InstallationClient, Repo, SourceError};
use headsync_storage::RecordStore;

use super::repo_state::RepoState;

#[derive(Clone)]
pub struct RepoClients {
    records: RecordStore,
    factory: ClientFactory,
}

impl RepoClients {
    pub fn new(records: RecordStore, factory: ClientFactory) -> Self {
        Self { records, factory }
    }

    /// Returns a client of the installation that includes the repo, and the repo's last known identity.
    #[boxed_future]
    pub async fn open_client<'a>(
        &'a self,
        config: &Config,
        id: RepoId,
    ) -> Result<(InstallationClient<'a>, Repo), ApiCallError> {
        let state = self.records.load::<RepoState>(Key::for_repo(id)).await?.record;
        let source_id = SourceId::from_scoped_id(id);
        let (Some(source), Some(repo)) = (config.sources.get(source_id), state.get_repo()) else {
            let error =
                SourceError::Rejected(format!("headsync no longer follows the repo with id {}", to_native_id(id)));
            return Err(ApiCallError::Source { error, label: config.sources.get_label(source_id) });
        };
        Ok((self.factory.open_client(source, state.get_installation()).await?, repo.clone()))
    }
}
