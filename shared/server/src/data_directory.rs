//! A server's data directory: its database and its key, which must be complete and belong together.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use headsync_app::revoke_restored_credentials;
use headsync_config::Secret;
use headsync_config_store::ConfigStore;
use headsync_model::{SystemClock, ThreadRandom};
use headsync_secrets::{Cipher, LocalSecrets, OwnKey};
use headsync_sqlite::{DatabaseFile, SqliteStore};
use headsync_storage::{RecordStore, Scheduler};
use tempfile::NamedTempFile;

use crate::queue::{LocalQueue, QueueWorker};
use crate::secret_file::{create_secret_file, generate_secret_bytes};

const KEY_FILE: &str = "headsync.key";

/// Rewritten at each start. No copy can preserve its ctime, which the database records.
const STAMP_FILE: &str = "headsync.stamp";

/// Metadata: a ciphertext that only the database's own key decrypts.
const KEY_CHECK: &str = "key_check";

/// Metadata: the ctime of `STAMP_FILE` at the last start, or `RESTORED_STAMP`.
const STAMP: &str = "stamp";
const RESTORED_STAMP: &str = "restored";

const RESTORE_ADVICE: &str = "Restore the whole directory from a `headsync backup`";

#[derive(Clone, Copy, Default)]
pub struct RecoveryOptions {
    /// Treat the directory as restored from an older state, and accept a missing write-ahead log.
    pub is_restored: bool,
    /// Generate a key if the key file is missing, although the database was written with another key.
    pub replace_key: bool,
}

pub struct DataDirectory {
    pub scheduler: Scheduler,
    pub(crate) store: Arc<SqliteStore>,
    pub(crate) queue_worker: QueueWorker,
    directory: PathBuf,
}

/// Returns `None` if the key file is missing or empty.
fn read_key(directory: &Path) -> Result<Option<String>> {
    match fs::read_to_string(directory.join(KEY_FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => {
            let text = result.with_context(|| format!("cannot read {KEY_FILE}"))?;
            Ok(Some(text.trim().to_owned()).filter(|key| !key.is_empty()))
        }
    }
}

fn create_key_check(key: &str) -> String {
    Cipher::new(key, KEY_CHECK).encrypt("")
}

/// Fails unless the files in `directory` are complete and match. Returns `None` for a new directory.
fn verify_directory(directory: &Path, options: RecoveryOptions) -> Result<Option<DatabaseFile>> {
    let key = read_key(directory)?;
    let Some(database) = DatabaseFile::open(directory)? else {
        // The first start writes the key after the tables, so a crash cannot cause this.
        ensure!(
            key.is_none(),
            "{} is missing or empty, but {KEY_FILE} exists. {RESTORE_ADVICE}, or delete {KEY_FILE} to start \
             with no state, which releases every hold",
            SqliteStore::FILE_NAME
        );
        return Ok(None);
    };
    if database.is_log_missing()? && !options.is_restored {
        bail!(
            "{0}-wal is missing: {0} was copied from a running server, and lacks its latest writes. \
             {RESTORE_ADVICE}, or accept the loss with `headsync serve --restored`",
            SqliteStore::FILE_NAME
        );
    }
    let key_check = database.get_metadata(KEY_CHECK)?;
    match (key, key_check) {
        (None, key_check) if !options.replace_key => ensure!(
            key_check.is_none() && !database.has_items()?,
            "{KEY_FILE} is missing or empty. Restore it, or generate another with `headsync serve --replace-key`"
        ),
        (Some(key), Some(key_check)) => ensure!(
            Cipher::new(&key, KEY_CHECK).decrypt(&key_check).is_some(),
            "{KEY_FILE} is not the key of {}. Restore the matching key, or delete {KEY_FILE} and generate another \
             with `headsync serve --replace-key`",
            SqliteStore::FILE_NAME
        ),
        _ => {}
    }
    Ok(Some(database))
}

/// Returns the key of `directory`, which it generates if the key file is missing or empty.
async fn load_or_create_key(directory: &Path, store: &SqliteStore) -> Result<String> {
    if let Some(key) = read_key(directory)? {
        return Ok(key);
    }
    // Deleted first, so that a crash below leaves no check for the replaced key.
    store.set_metadata(KEY_CHECK, None).await?;
    let path = directory.join(KEY_FILE);
    let key = hex::encode(generate_secret_bytes()?);
    if path.is_symlink() || path.exists() {
        fs::remove_file(&path)?;
    }
    create_secret_file(&path, &key)?;
    File::open(directory)?.sync_all()?;
    Ok(key)
}

impl DataDirectory {
    pub async fn open_existing(directory: &Path) -> Result<Self> {
        ensure!(
            directory.join(SqliteStore::FILE_NAME).exists(),
            "{} is not a data directory: it has no {}",
            directory.display(),
            SqliteStore::FILE_NAME
        );
        Self::open(directory, RecoveryOptions::default()).await
    }

    /// Creates the directory's files if it has none.
    pub async fn open(directory: &Path, options: RecoveryOptions) -> Result<Self> {
        let open_store = async {
            // Kept open until the store is: closing the last connection would run a checkpoint.
            let _database = verify_directory(directory, options)?;
            let store = SqliteStore::open(directory)?;
            if options.is_restored {
                store.set_metadata(STAMP, Some(RESTORED_STAMP.into())).await?;
            }
            let key = load_or_create_key(directory, &store).await?;
            if store.get_metadata(KEY_CHECK)?.is_none() {
                store.set_metadata(KEY_CHECK, Some(create_key_check(&key))).await?;
            }
            anyhow::Ok(Arc::new(store))
        };
        let store =
            open_store.await.with_context(|| format!("cannot open the data directory {}", directory.display()))?;
        let keyring = OwnKey::new(LocalSecrets { base_directory: directory.into() }, Secret::File(KEY_FILE.into()));
        let records = RecordStore::new(store.clone(), Arc::new(keyring), Arc::new(SystemClock), Arc::new(ThreadRandom));
        let (queue, queue_worker) = LocalQueue::new();
        Ok(Self {
            scheduler: Scheduler::new(records, Arc::new(queue)),
            store,
            queue_worker,
            directory: directory.into(),
        })
    }

    fn read_stamp(&self) -> Result<Option<String>> {
        match self.directory.join(STAMP_FILE).metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            result => Ok(result.map(|file| Some(format!("{}.{:09}", file.ctime(), file.ctime_nsec())))?),
        }
    }

    /// Whether the directory is a backup, or was copied or overwritten since a server last started on it.
    pub fn is_restored(&self) -> Result<bool> {
        let recorded_stamp = self.store.get_metadata(STAMP)?;
        Ok(recorded_stamp.is_some() && recorded_stamp != self.read_stamp()?)
    }

    /// Call it before any worker starts: the targets may have received deploys that a restored store lacks.
    pub(crate) async fn prepare_for_serving(&self) -> Result<()> {
        if self.is_restored()? {
            tracing::warn!("{} was restored or copied, so what each target holds is unknown", self.directory.display());
            ConfigStore::new(self.scheduler.clone()).record_restore().await?;
            let token_count = revoke_restored_credentials(&self.scheduler.records).await?;
            if token_count > 0 {
                tracing::warn!(token_count, "every named token was revoked, because a copy lacks later revocations");
            }
        }
        // Deleted first, so that a crash below is not taken for a restore.
        self.store.set_metadata(STAMP, None).await?;
        File::create(self.directory.join(STAMP_FILE))?.sync_all()?;
        File::open(&self.directory)?.sync_all()?;
        Ok(self.store.set_metadata(STAMP, self.read_stamp()?).await?)
    }
}

/// Writes a consistent copy of `data_directory`, on which a server may be running, to `output_directory`.
pub fn write_snapshot(data_directory: &Path, output_directory: &Path) -> Result<()> {
    let database = verify_directory(data_directory, RecoveryOptions::default())?;
    let (database, key) = database.zip(read_key(data_directory)?).context("no server has started on it")?;
    // The database comes last, so that `serve` refuses an interrupted backup.
    create_secret_file(&output_directory.join(KEY_FILE), &key)?;
    let snapshot = NamedTempFile::new_in(output_directory)?;
    database.write_snapshot(snapshot.path(), &[(STAMP, RESTORED_STAMP), (KEY_CHECK, &create_key_check(&key))])?;
    snapshot.as_file().sync_all()?;
    snapshot.persist_noclobber(output_directory.join(SqliteStore::FILE_NAME))?;
    Ok(File::open(output_directory)?.sync_all()?)
}
