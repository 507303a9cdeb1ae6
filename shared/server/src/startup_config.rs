//! Selects the configuration that a server starts with: its file, or a configuration that `apply` stored after the
//! file's last edit.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use headsync_config_store::{ConfigFiles, ConfigStore};
use headsync_sqlite::SqliteStore;
use sha2::{Digest, Sha256};

use crate::config_file::ConfigFile;
use crate::local_adapters::LocalAdapters;

/// Metadata: the digest that the server's file had when a configuration was last stored.
const FILE_DIGEST: &str = "config_file_digest";

fn compute_digest(ConfigFiles { text, rules }: &ConfigFiles) -> String {
    let rules_digest = Sha256::digest(rules.as_deref().unwrap_or_default());
    hex::encode(Sha256::new().chain_update(rules_digest).chain_update(text).finalize())
}

pub struct StartupConfig {
    store: Arc<SqliteStore>,
    file_path: PathBuf,
    digest_at_start: String,
}

impl StartupConfig {
    pub fn new(store: Arc<SqliteStore>, file_path: &Path, file: &ConfigFile) -> Self {
        Self { store, file_path: file_path.into(), digest_at_start: compute_digest(&file.files) }
    }

    pub fn get_file_path(&self) -> &Path {
        &self.file_path
    }

    /// Returns `file`, or the stored configuration if that is the newer of the two.
    pub async fn select_config(
        &self,
        file: ConfigFile,
        config_store: &ConfigStore,
        adapters: &LocalAdapters,
    ) -> Result<ConfigFile> {
        if self.store.get_metadata(FILE_DIGEST)?.as_ref() != Some(&self.digest_at_start) {
            return Ok(file);
        }
        // A stored configuration that cannot be read must not prevent the start.
        let stored = config_store.get_current_with_parsed(Some((&file.files, &file.config))).await.unwrap_or_default();
        if stored.version == 0 || *stored.get_files() == file.files {
            return Ok(file);
        }
        let path = self.file_path.display();
        let files = stored.get_files().clone();
        let config = files.parse()?;
        adapters.verify_candidate(&(&config).into()).await.map_err(|error| {
            anyhow!(
                "the configuration that was applied after {path} was last edited cannot run: {error}. \
                 Correct that, or edit {path} to use it instead"
            )
        })?;
        tracing::warn!(
            "keeping the configuration that was applied after {path} was last edited; \
             to use that file, run `headsync apply --config {path}`"
        );
        Ok(ConfigFile { files, config, ..file })
    }

    /// Call it after the selected configuration is stored.
    pub async fn record_startup_digest(&self) -> Result<()> {
        Ok(self.store.set_metadata(FILE_DIGEST, Some(self.digest_at_start.clone())).await?)
    }

    /// Call it after `apply` has changed the stored configuration.
    pub async fn record_current_digest(&self) -> Result<()> {
        let digest = compute_digest(&ConfigFile::read_texts(&self.file_path)?);
        Ok(self.store.set_metadata(FILE_DIGEST, Some(digest)).await?)
    }
}
