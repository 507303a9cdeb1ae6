//! The `command` target.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use crate::duration;
use crate::secret::TemplateOrSecret;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandTarget {
    /// Executed directly, without a shell.
    pub argv: Vec<String>,
    /// Additional environment variables. This is the only way to pass a secret to the command.
    #[serde(default)]
    pub env: BTreeMap<String, TemplateOrSecret>,
    #[serde(default = "duration::from_seconds::<600>", deserialize_with = "duration::deserialize_positive")]
    pub timeout: Duration,
    /// The command gets a clean tree of the commit.
    #[serde(default)]
    pub checkout: bool,
    /// The operating system's user that runs the command. `None` is the server's user.
    pub user: Option<String>,
}

impl CommandTarget {
    pub(super) fn check(&self) -> Result<(), String> {
        if self.argv.first().is_none_or(String::is_empty) {
            return Err("`argv` must start with the program to run".into());
        }
        if self.user.as_ref().is_some_and(|user| user.is_empty() || user.contains(char::is_control)) {
            return Err("`user` must be the name of a user of the server's operating system".into());
        }
        Ok(())
    }
}
