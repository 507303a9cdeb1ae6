//! What commands use in the data directory.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use headsync_checkout::{CacheLimits, CheckoutCache};
use headsync_targets::CommandLogs;

use crate::log_store::{LogLimits, LogStore};
use crate::supervision::Supervision;
use crate::user::User;

pub struct CommandRuntime {
    pub(crate) supervision: Supervision,
    pub(crate) checkouts: Arc<CheckoutCache>,
    pub(crate) logs: Arc<LogStore>,
    data_directory: PathBuf,
}

impl CommandRuntime {
    /// `executable` must implement [`crate::SUPERVISOR_SUBCOMMAND`]. Nothing is written before [`Self::start`].
    pub fn new(executable: PathBuf, data_directory: &Path) -> io::Result<Self> {
        let data_directory = std::path::absolute(data_directory)?;
        Ok(Self {
            supervision: Supervision { executable, run_directory: data_directory.join("commands") },
            checkouts: CheckoutCache::new(&data_directory.join("checkouts"), CacheLimits::default()),
            logs: Arc::new(LogStore::new(data_directory.join("logs"), LogLimits::DEFAULT)),
            data_directory,
        })
    }

    /// Stops the previous server's commands, and loads their logs. The caller must hold the data directory's lock.
    pub async fn start(&self) -> io::Result<()> {
        if !self.supervision.wait_for_previous_runs("").await? {
            tracing::warn!("a command of the previous server has not exited; its site waits for it");
        }
        // An earlier version let every user read this directory.
        match fs::set_permissions(&self.supervision.run_directory, Permissions::from_mode(0o700)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            result => result?,
        }
        self.checkouts.remove_previous_entries()?;
        self.logs.load_index()
    }

    pub fn get_logs(&self) -> Arc<dyn CommandLogs> {
        self.logs.clone()
    }

    pub(crate) fn check_user(&self, user: &User) -> Result<(), String> {
        user.check_switch_permitted()?;
        if self.data_directory.metadata().is_ok_and(|metadata| metadata.uid() == user.uid) {
            return Err(format!("the `user` {:?} owns the data directory, so it could read the key", user.name));
        }
        Ok(())
    }

    /// Lets other users reach their checkouts. Every other entry of the data directory is private by its own mode.
    pub(crate) fn allow_traversal(&self) -> io::Result<()> {
        let mode = self.data_directory.metadata()?.mode();
        fs::set_permissions(&self.data_directory, Permissions::from_mode(mode | 0o011))
    }
}
