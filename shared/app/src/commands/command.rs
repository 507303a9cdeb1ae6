//! A site command and its results.

use std::ops::RangeInclusive;
use std::time::Duration;

use headsync_model::RepoId;
use headsync_storage::Error;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::site_status::SiteStatus;

const PAUSE_DURATIONS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(366 * 24);

#[derive(Clone, Debug, PartialEq)]
pub enum SiteCommand {
    Pause,
    /// A pause that expires.
    PauseFor(Duration),
    /// Holds a tag, or a commit id that may be abbreviated.
    Pin(String),
    /// Holds a tag, or a commit id that may be abbreviated.
    Approve(String),
    /// Pins the previous good commit. Each repetition goes further back.
    Rollback,
    /// A rollback that is refused unless the desired commit has this id, so that a repeated request changes nothing.
    RollbackFrom(String),
    Resume,
    Redeploy,
    Cancel,
}

impl SiteCommand {
    /// `sha` is required for `pin` and `approve`, and optional for `rollback`. `duration` is optional for `pause`,
    /// and refused otherwise, because no other command expires.
    pub fn from_name(name: &str, sha: Option<String>, duration: Option<&str>) -> Result<Self, Error> {
        match name {
            "pause" => duration.map_or(Ok(Self::Pause), |text| parse_duration(text).map(Self::PauseFor)),
            _ if duration.is_some() => Err(Error::InvalidRequest("only `pause` takes `for`".into())),
            "pin" => sha.map(Self::Pin).ok_or_else(|| Error::InvalidRequest("a pin needs `sha`".into())),
            "approve" => sha.map(Self::Approve).ok_or_else(|| Error::InvalidRequest("an approval needs `sha`".into())),
            "rollback" => Ok(sha.map_or(Self::Rollback, Self::RollbackFrom)),
            "resume" => Ok(Self::Resume),
            "redeploy" => Ok(Self::Redeploy),
            "cancel" => Ok(Self::Cancel),
            _ => Err(Error::NotFound(format!("no site command is named {name:?}"))),
        }
    }

    /// Whether the command can also apply to a pattern itself, and so to the repos that match it later.
    pub(super) fn applies_to_pattern(&self) -> bool {
        matches!(self, Self::Pause | Self::PauseFor(_) | Self::Resume)
    }

    /// Whether the command concerns one commit, and so cannot apply to several repos.
    pub(super) fn requires_single_repo(&self) -> bool {
        matches!(self, Self::Pin(_) | Self::Approve(_) | Self::Rollback | Self::RollbackFrom(_))
    }
}

pub(super) fn compute_pause_end(duration: Duration, now: Timestamp) -> Result<Timestamp, Error> {
    if PAUSE_DURATIONS.contains(&duration) {
        return Ok(now + duration);
    }
    let duration = humantime::format_duration(duration);
    Err(Error::InvalidRequest(format!("a pause lasts from 1 second to 366 days, not {duration}")))
}

fn parse_duration(text: &str) -> Result<Duration, Error> {
    // Lowercased, because humantime would read "30M" as thirty months.
    humantime::parse_duration(&text.to_ascii_lowercase())
        .map_err(|_| Error::InvalidRequest(format!("{text:?} is not a duration, such as \"30m\", \"2h\" or \"3d\"")))
}

/// The results of a command for one page of a site's repos.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CommandResults {
    /// The new status of each repo on which the command succeeded.
    pub items: Vec<SiteStatus>,
    /// The repos on which the command failed.
    pub failures: Vec<CommandFailure>,
    /// The value to pass as `after` to run the command on the next repos. Null on the last page.
    pub next: Option<String>,
}

impl From<SiteStatus> for CommandResults {
    fn from(row: SiteStatus) -> Self {
        Self { items: vec![row], ..Self::default() }
    }
}

/// A repo on which a command failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CommandFailure {
    /// The source's id of the repo.
    #[schema(value_type = u64)]
    pub repo_id: RepoId,
    /// Why the command failed.
    pub error: String,
}
