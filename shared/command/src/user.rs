//! The account that a target's `user` names.

use std::ffi::OsString;

use rustix::process::geteuid;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct User {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub home_directory: OsString,
}

impl User {
    /// Blocks, because the user database may be on the network.
    #[cfg(target_os = "linux")]
    pub fn find_by_name(name: &str) -> Result<Self, String> {
        let describe_error = |error: &dyn std::error::Error| format!("cannot look up the `user` {name:?}: {error}");
        let account = nix::unistd::User::from_name(name).map_err(|error| describe_error(&error))?;
        let account = account.ok_or_else(|| format!("the `user` {name:?} does not exist on this machine"))?;
        if account.uid.is_root() {
            return Err(format!("the `user` {name:?} has uid 0, so it would not be isolated from the server"));
        }
        let c_name = std::ffi::CString::new(name).map_err(|error| describe_error(&error))?;
        let groups = nix::unistd::getgrouplist(&c_name, account.gid).map_err(|error| describe_error(&error))?;
        Ok(Self {
            name: name.into(),
            uid: account.uid.as_raw(),
            gid: account.gid.as_raw(),
            groups: groups.iter().map(|group| group.as_raw()).collect(),
            home_directory: account.dir.into(),
        })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn find_by_name(_name: &str) -> Result<Self, String> {
        Err("`user` is supported only on Linux".into())
    }

    pub fn check_switch_permitted(&self) -> Result<(), String> {
        if geteuid().is_root() {
            return Ok(());
        }
        Err(format!(
            "cannot switch to the `user` {:?}: the server must run as root, and has uid {}",
            self.name,
            geteuid()
        ))
    }
}
