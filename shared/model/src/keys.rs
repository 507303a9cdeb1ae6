//! The store's key space. Every prefix is in this file, and every key is built here.
//!
//! The prefixes are part of the stored format, and the IAM conditions in `template.yaml` list those
//! that the receiver uses.

use std::fmt::{self, Display};
use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event_id::EventId;
pub use crate::ids::SWEEP_SHARD_COUNT;
use crate::ids::{InstallationId, RepoId, SourceId, get_sweep_shard};
use crate::notification_id::NotificationId;
use crate::rollout_id::RolloutId;
use crate::sha::Sha;
use crate::task::Task;

/// Rollouts are distributed over this many partitions, which `status` reads in order.
pub const ROLLOUT_PARTITION_COUNT: u64 = 16;

pub const CONFIG_SNAPSHOT_PARTITION_COUNT: u64 = 32;

const EVENT_SHARD_COUNT: u64 = 4;

// Partitions of the primary index. A name that ends in `#` is followed by an id.
const ARRIVAL_CLOCK: &str = "arrivals#clock";
const AUDIT_LOG: &str = "audit";
const BINDINGS: &str = "bindings";
const BLOB: &str = "blob#";
const COMMIT_STATUS: &str = "reporter#";
const CONFIG: &str = "config";
const CONFIG_LOCK: &str = "config-lock#";
const CONFIG_SNAPSHOT: &str = "config-snapshot#";
const CORRUPTIONS: &str = "corrupt";
const DEBOUNCER: &str = "call#";
const DIFF: &str = "diff#";
const DIRECTORY: &str = "directory#";
const EFFECT_LOG: &str = "answers#";
const EVENTS: &str = "events#";
const FAST_POLL: &str = "fast-poll#";
const FORMER_KEYS: &str = "keys";
const HEALTH_SAMPLES: &str = "pulse";
const HISTORY: &str = "history#";
const INCIDENTS: &str = "incidents#";
const INSTALLATION: &str = "installation#";
const LEDGER: &str = "ledger#";
const LIMITER: &str = "gate#";
const LIMITER_TICKETS: &str = "line#";
const NAMED_QUEUE: &str = "queue#";
const NAMED_QUEUE_TICKETS: &str = "line#queue#";
const NOTIFICATIONS: &str = "notification#";
const PENDING_ARRIVALS: &str = "arrivals#pending";
const PREVIEW_SEQUENCE: &str = "sequence#";
const PULL_REQUESTS: &str = "pull#";
const PURGE: &str = "purge#";
const RECEIPTS: &str = "delivery#";
const RECONCILER: &str = "reconciler";
const REDELIVERY: &str = "redelivered#";
const REPO: &str = "watch#";
const REPO_NAME: &str = "name#";
const ROLLOUTS: &str = "rollouts#";
const STORE_IDENTITY: &str = "store";
const SUMMARIES: &str = "summary";
const SESSIONS: &str = "sessions";
const SECRET_VALUES: &str = "secret-values";
const SITE_SECRETS: &str = "site-secrets#";
const SWEEP_OUTCOMES: &str = "sweeps";
const TOKENS: &str = "tokens";
const WEBHOOK_ADDRESSES: &str = "sources";
const WORKFLOW_LOCK: &str = "workflow-lock#";
const WRITE_PROBE: &str = "healthz";
const WRITE_RATE: &str = "pace#";

// Partitions of the group index.
const BLOCKED_ROLLOUTS: &str = "stuck";
const DEAD_LETTERS: &str = "dead";
const MISSING_BINDINGS: &str = "missing";
const OPEN_PULL_REQUESTS: &str = "pulls#";
const OPEN_WINDOWS: &str = "windows";
const SWEEP_SHARD: &str = "roster#";

/// Sort keys in the configuration's partition. `POINTER` sorts first.
pub mod config_sort {
    pub const POINTER: &str = "current";
    pub const RESTORE: &str = "restore";
    pub const ADDED_SITE_PREFIX: &str = "site#";
    pub const SITE_STATE_PREFIX: &str = "state#";
    pub const FILE_CHUNK_PREFIX: &str = "text#";
}

/// The name by which a partition of the directory is sorted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum DirectoryTerm {
    Site,
    /// The repo's full path.
    Repo,
    /// The last segment of the repo's path.
    Name,
}

impl DirectoryTerm {
    pub const ALL: [Self; 3] = [Self::Site, Self::Repo, Self::Name];
}

/// Joins `names` with `#`, each in lower case, truncated, and with `_` for a character that a key cannot have.
fn format_directory_names(names: &[&str]) -> String {
    const MAX_NAME_LENGTH: usize = 200;
    let normalize_character = |c: char| if ('$'..'~').contains(&c) { c.to_ascii_lowercase() } else { '_' };
    let normalize_name = |name: &&str| name.chars().take(MAX_NAME_LENGTH).map(normalize_character).collect::<String>();
    names.iter().map(normalize_name).collect::<Vec<_>>().join("#")
}

/// Keeps the equal names of two sources distinct. GitHub's names have no prefix.
fn qualify_name(source: SourceId, name: &str) -> String {
    if source.is_github() { name.to_owned() } else { format!("{source}:{name}") }
}

/// Both parts are printable ASCII, strictly between `!` and `~`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Key {
    pub partition: String,
    pub sort: String,
}

impl Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.partition, self.sort)
    }
}

impl Key {
    pub fn new(partition: impl Into<String>, sort: impl Into<String>) -> Self {
        Self { partition: partition.into(), sort: sort.into() }
    }

    /// The key of a record that is alone in its partition.
    fn singleton(prefix: &str, id: impl Display) -> Self {
        Self::new(format!("{prefix}{id}"), "-")
    }

    /// Whether `text` from a request may be used as part of a key.
    pub fn is_valid_part(text: &str) -> bool {
        text.len() < 256 && text.bytes().all(|byte| (b'"'..b'~').contains(&byte))
    }

    pub fn is_config_snapshot(&self) -> bool {
        self.partition.starts_with(CONFIG_SNAPSHOT)
    }

    pub fn for_arrival_clock() -> Self {
        Self::singleton(ARRIVAL_CLOCK, "")
    }

    pub fn for_behind_repos() -> Self {
        Self::new(SUMMARIES, "behind-repos")
    }

    pub fn for_behind_summary() -> Self {
        Self::new(SUMMARIES, "behind")
    }

    pub fn for_census() -> Self {
        Self::new(SUMMARIES, "census")
    }

    /// `names` determine the order. `id` keeps the entries distinct whose `names` differ only in case or source.
    pub fn for_directory_entry(term: DirectoryTerm, names: [&str; 2], id: &RolloutId) -> Self {
        Self::new(format!("{DIRECTORY}{term}"), format!("{}#{id}", format_directory_names(&names)))
    }

    pub fn for_binding(site: &str) -> Self {
        Self::new(BINDINGS, site)
    }

    pub fn for_commit_status(id: &RolloutId) -> Self {
        Self::singleton(COMMIT_STATUS, id)
    }

    /// `site` is `None` for the configuration file.
    pub fn for_config_lock(site: Option<&str>) -> Self {
        Self::singleton(CONFIG_LOCK, site.unwrap_or_default())
    }

    pub fn for_debouncer(window_id: &str) -> Self {
        Self::singleton(DEBOUNCER, window_id)
    }

    pub fn for_diff(repo: RepoId, base: Option<&Sha>, head: &Sha, roots_hash: u64) -> Self {
        Self::new(format!("{DIFF}{repo}#{head}"), format!("{}#{roots_hash}", base.map_or("-", Sha::as_str)))
    }

    pub fn for_event(id: &EventId) -> Self {
        KeyRange::for_event_shard(&id.queue, u64::from(id.nonce) % EVENT_SHARD_COUNT).build_key(id.to_sort_key())
    }

    pub fn for_fast_poll(installation: InstallationId) -> Self {
        Self::singleton(FAST_POLL, installation)
    }

    pub fn for_former_keys() -> Self {
        Self::singleton(FORMER_KEYS, "")
    }

    pub fn for_health_sample(period_start: Timestamp, shard: u64) -> Self {
        Self::new(HEALTH_SAMPLES, format!("{}#{shard}", period_start.as_second()))
    }

    pub fn for_incidents(subscription: &str) -> Self {
        Self::singleton(INCIDENTS, subscription)
    }

    pub fn for_installation(id: InstallationId) -> Self {
        Self::singleton(INSTALLATION, id)
    }

    pub fn for_limiter(id: u64) -> Self {
        Self::singleton(LIMITER, id)
    }

    pub fn for_named_queue(queue: &str) -> Self {
        Self::singleton(NAMED_QUEUE, queue)
    }

    /// Each delivery has its own partition, so that a burst of events is not limited by one partition's throughput.
    pub fn for_notification(id: &NotificationId) -> Self {
        Self::new(format!("{NOTIFICATIONS}{}", id.event), &id.subscription)
    }

    pub fn for_preview_sequence(id: &RolloutId) -> Self {
        Self::new(format!("{PREVIEW_SEQUENCE}{}", id.repo), &id.site)
    }

    pub fn for_pull_request(repo: RepoId, number: u64) -> Self {
        Self::new(format!("{PULL_REQUESTS}{repo}"), number.to_string())
    }

    pub fn for_purge(site: &str) -> Self {
        Self::singleton(PURGE, site)
    }

    pub fn for_store_identity() -> Self {
        Self::singleton(STORE_IDENTITY, "")
    }

    pub fn for_reconciler() -> Self {
        Self::singleton(RECONCILER, "")
    }

    pub fn for_redelivery(guid: &str) -> Self {
        Self::singleton(REDELIVERY, guid)
    }

    pub fn for_repo(id: RepoId) -> Self {
        Self::singleton(REPO, id)
    }

    pub fn for_repo_name(source: SourceId, name: &str) -> Self {
        Self::singleton(REPO_NAME, qualify_name(source, name))
    }

    pub fn for_rollout(id: &RolloutId) -> Self {
        KeyRange::for_rollout_partition(id.repo % ROLLOUT_PARTITION_COUNT).build_key(id.to_string())
    }

    pub fn for_site_secrets(site: &str) -> Self {
        Self::singleton(SITE_SECRETS, site)
    }

    pub fn for_sweep_outcome(shards: &Range<u64>) -> Self {
        Self::new(SWEEP_OUTCOMES, format!("{}-{}", shards.start, shards.end))
    }

    /// The group key of an installation, or of one of its repos. They sort together, so a sweep
    /// reads both with one query.
    pub fn for_sweep_shard_entry(installation: InstallationId, repo: Option<RepoId>) -> Self {
        let repo = repo.map(|repo| repo.to_string()).unwrap_or_default();
        KeyRange::for_sweep_shard(get_sweep_shard(installation)).build_key(format!("{installation}#{repo}"))
    }

    pub fn for_webhook_addresses() -> Self {
        Self::singleton(WEBHOOK_ADDRESSES, "")
    }

    pub fn for_workflow_lock(group_hash: u64) -> Self {
        Self::singleton(WORKFLOW_LOCK, group_hash)
    }

    pub fn for_write_probe() -> Self {
        Self::singleton(WRITE_PROBE, "")
    }

    pub fn for_write_rate(installation: InstallationId) -> Self {
        Self::singleton(WRITE_RATE, installation)
    }

    /// The task of the record with this key, for the results of a query that spans record types: the
    /// due index, the dead letters, a sweep shard or an export. Code that has a record's id uses
    /// `ScheduledRecord::build_task` instead.
    pub fn decode_task(&self) -> Option<Task> {
        let (prefix, id) = self.partition.split_at(self.partition.find('#')? + 1);
        Some(match prefix {
            REPO => Task::PollRepo { repo: id.parse().ok()? },
            PULL_REQUESTS => Task::PollPullRequest { repo: id.parse().ok()?, number: self.sort.parse().ok()? },
            ROLLOUTS => Task::AdvanceRollout(RolloutId::parse(&self.sort)?),
            DEBOUNCER => Task::SendCall { window: id.into() },
            EVENTS => Task::RouteEvent(EventId::from_sort_key(id.rsplit_once('#')?.0, &self.sort)?),
            NOTIFICATIONS => {
                Task::SendNotification(NotificationId { subscription: self.sort.clone(), event: id.into() })
            }
            NAMED_QUEUE => Task::AdvanceQueue { queue: id.into() },
            LIMITER => Task::GrantPermits { limiter: id.parse().ok()? },
            COMMIT_STATUS => Task::PublishStatus(RolloutId::parse(id)?),
            FAST_POLL => Task::PollRecentPushes { installation: id.parse().ok()? },
            INSTALLATION => Task::RefreshInstallation { installation: id.parse().ok()? },
            _ => return None,
        })
    }
}

/// The types of record that can hold data of a site or a repo, which a purge has to find.
#[derive(Clone, Debug, PartialEq)]
pub enum RecordKind {
    /// A rollout, or its history, ledger or commit statuses.
    Rollout(RolloutId),
    /// Any other record of one site.
    Site(String),
    /// A repo's state, or one of its diffs.
    Repo(RepoId),
    PullRequest(RepoId, u64),
    Blob,
    Corruption,
    Event,
    Incidents,
    Installation(InstallationId),
    LimiterTicket,
    Notification,
    RepoName,
    SweepOutcome,
    WorkflowLock,
}

impl Key {
    pub fn decode_kind(&self) -> Option<RecordKind> {
        let prefix_length = self.partition.find('#').map_or(self.partition.len(), |index| index + 1);
        let (prefix, id) = self.partition.split_at(prefix_length);
        Some(match prefix {
            ROLLOUTS => RecordKind::Rollout(RolloutId::parse(&self.sort)?),
            HISTORY | LEDGER | COMMIT_STATUS => RecordKind::Rollout(RolloutId::parse(id)?),
            BINDINGS | PREVIEW_SEQUENCE => RecordKind::Site(self.sort.clone()),
            CONFIG_LOCK => RecordKind::Site(id.into()),
            REPO | DIFF => RecordKind::Repo(id.split('#').next()?.parse().ok()?),
            PULL_REQUESTS => RecordKind::PullRequest(id.parse().ok()?, self.sort.parse().ok()?),
            BLOB => RecordKind::Blob,
            CORRUPTIONS => RecordKind::Corruption,
            EVENTS => RecordKind::Event,
            INCIDENTS => RecordKind::Incidents,
            INSTALLATION => RecordKind::Installation(id.parse().ok()?),
            LIMITER_TICKETS if !self.partition.starts_with(NAMED_QUEUE_TICKETS) => RecordKind::LimiterTicket,
            NOTIFICATIONS => RecordKind::Notification,
            REPO_NAME => RecordKind::RepoName,
            SWEEP_OUTCOMES => RecordKind::SweepOutcome,
            WORKFLOW_LOCK => RecordKind::WorkflowLock,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    /// By an item's key. Reads are strongly consistent.
    Primary,
    /// By an item's group key. Reads may lag.
    Group,
}

/// The items of one partition whose sort keys are in `first..=last`.
#[derive(Clone, Debug)]
pub struct KeyRange {
    pub index: Index,
    pub partition: String,
    pub first: String,
    pub last: String,
    pub limit: usize,
}

impl KeyRange {
    pub fn new(index: Index, partition: impl Into<String>) -> Self {
        Self { index, partition: partition.into(), first: "!".into(), last: "~".into(), limit: usize::MAX }
    }

    pub fn with_prefix(self, prefix: &str) -> Self {
        Self { first: prefix.to_owned(), last: format!("{prefix}~"), ..self }
    }

    pub fn with_start_after(self, sort: &str) -> Self {
        Self { first: format!("{sort}!"), ..self }
    }

    pub fn with_limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// The key `sort` in this range's partition.
    pub fn build_key(&self, sort: impl Into<String>) -> Key {
        Key::new(&self.partition, sort)
    }

    pub fn has_same_partition(&self, key: &Key) -> bool {
        self.partition == key.partition
    }

    /// Sorted newest first.
    pub fn for_audit_log() -> Self {
        Self::new(Index::Primary, AUDIT_LOG)
    }

    pub fn for_sessions() -> Self {
        Self::new(Index::Primary, SESSIONS)
    }

    pub fn for_tokens() -> Self {
        Self::new(Index::Primary, TOKENS)
    }

    pub fn for_bindings() -> Self {
        Self::new(Index::Primary, BINDINGS)
    }

    pub fn for_blob(id: u64) -> Self {
        Self::new(Index::Primary, format!("{BLOB}{id}"))
    }

    /// The sort keys are in [`config_sort`].
    pub fn for_config() -> Self {
        Self::new(Index::Primary, CONFIG)
    }

    pub fn for_config_snapshot(partition: u64) -> Self {
        Self::new(Index::Primary, format!("{CONFIG_SNAPSHOT}{partition}"))
    }

    pub fn for_corruptions() -> Self {
        Self::new(Index::Primary, CORRUPTIONS)
    }

    /// The entries whose leading names are `names`, ignoring case. The last of `names` is a prefix.
    pub fn for_directory(term: DirectoryTerm, names: &[&str]) -> Self {
        let range = Self::new(Index::Primary, format!("{DIRECTORY}{term}"));
        let prefix = format_directory_names(names);
        if prefix.is_empty() { range } else { range.with_prefix(&prefix) }
    }

    /// The production rollout of `site` on `repo`, followed by its previews.
    pub fn for_site_rollouts(repo: RepoId, site: &str) -> Self {
        Self { first: format!("{repo}#{site}"), last: format!("{repo}#{site}#~"), ..Self::for_repo_rollouts(repo) }
    }

    pub fn for_effect_log(id: &EventId) -> Self {
        Self::new(Index::Primary, format!("{EFFECT_LOG}{id}"))
    }

    fn for_event_shard(queue: &str, shard: u64) -> Self {
        Self::new(Index::Primary, format!("{EVENTS}{queue}#{shard}"))
    }

    pub fn for_event_shards(queue: &str) -> impl Iterator<Item = Self> {
        (0..EVENT_SHARD_COUNT).map(move |shard| Self::for_event_shard(queue, shard))
    }

    pub fn for_health_samples(first_period_start: Timestamp) -> Self {
        Self { first: Key::for_health_sample(first_period_start, 0).sort, ..Self::new(Index::Primary, HEALTH_SAMPLES) }
    }

    pub fn for_history(id: &RolloutId) -> Self {
        Self::new(Index::Primary, format!("{HISTORY}{id}"))
    }

    pub fn for_ledger(id: &RolloutId) -> Self {
        Self::new(Index::Primary, format!("{LEDGER}{id}"))
    }

    pub fn for_limiter_tickets(limiter: u64) -> Self {
        Self::new(Index::Primary, format!("{LIMITER_TICKETS}{limiter}"))
    }

    pub fn for_named_queue_tickets(queue: &str) -> Self {
        Self::new(Index::Primary, format!("{NAMED_QUEUE_TICKETS}{queue}"))
    }

    pub fn for_pending_arrivals() -> Self {
        Self::new(Index::Primary, PENDING_ARRIVALS)
    }

    /// The repos that a purge has found. They sort after [`Key::for_purge`].
    pub fn for_purged_repos(site: &str) -> Self {
        Self::new(Index::Primary, format!("{PURGE}{site}")).with_start_after("-")
    }

    pub fn for_receipts(source: SourceId, guid: &str) -> Self {
        Self::new(Index::Primary, format!("{RECEIPTS}{}", qualify_name(source, guid)))
    }

    pub fn for_rollout_partition(partition: u64) -> Self {
        Self::new(Index::Primary, format!("{ROLLOUTS}{partition}"))
    }

    pub fn for_repo_rollouts(repo: RepoId) -> Self {
        Self::for_rollout_partition(repo % ROLLOUT_PARTITION_COUNT).with_prefix(&format!("{repo}#"))
    }

    pub fn for_secret_values() -> Self {
        Self::new(Index::Primary, SECRET_VALUES)
    }

    pub fn for_sweep_outcomes() -> Self {
        Self::new(Index::Primary, SWEEP_OUTCOMES)
    }

    /// The rollouts that are held, unreachable or drifted, except for dead letters.
    pub fn for_blocked_rollouts() -> Self {
        Self::new(Index::Group, BLOCKED_ROLLOUTS)
    }

    /// Dead letters of every type, sorted by id.
    pub fn for_dead_letters() -> Self {
        Self::new(Index::Group, DEAD_LETTERS)
    }

    pub fn for_missing_bindings() -> Self {
        Self::new(Index::Group, MISSING_BINDINGS)
    }

    pub fn for_open_pull_requests(repo: RepoId) -> Self {
        Self::new(Index::Group, format!("{OPEN_PULL_REQUESTS}{repo}"))
    }

    pub fn for_open_windows() -> Self {
        Self::new(Index::Group, OPEN_WINDOWS)
    }

    pub fn for_sweep_shard(shard: u64) -> Self {
        Self::new(Index::Group, format!("{SWEEP_SHARD}{shard}"))
    }

    /// One installation and its repos.
    pub fn for_installation_repos(installation: InstallationId) -> Self {
        let key = Key::for_sweep_shard_entry(installation, None);
        Self::new(Index::Group, key.partition).with_prefix(&key.sort)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn key_of_each_scheduled_record_decodes_to_its_task() {
        let rollout = RolloutId { site: "docs".into(), repo: 17, pull_request: Some(3) };
        let event = EventId::new("slow", Timestamp::constant(1_800_000_000, 0), 6).with_sequence(2);
        let notification = NotificationId { subscription: "on-call".into(), event: "0a".into() };
        let cases = [
            (Key::for_notification(&notification), Task::SendNotification(notification)),
            (Key::for_repo(17), Task::PollRepo { repo: 17 }),
            (Key::for_pull_request(17, 3), Task::PollPullRequest { repo: 17, number: 3 }),
            (Key::for_rollout(&rollout), Task::AdvanceRollout(rollout.clone())),
            (Key::for_commit_status(&rollout), Task::PublishStatus(rollout)),
            (Key::for_debouncer("ab"), Task::SendCall { window: "ab".into() }),
            (Key::for_event(&event), Task::RouteEvent(event)),
            (Key::for_named_queue("slow"), Task::AdvanceQueue { queue: "slow".into() }),
            (Key::for_limiter(9), Task::GrantPermits { limiter: 9 }),
            (Key::for_fast_poll(5), Task::PollRecentPushes { installation: 5 }),
            (Key::for_installation(5), Task::RefreshInstallation { installation: 5 }),
        ];
        for (key, task) in cases {
            assert_eq!(key.decode_task(), Some(task), "{key}");
        }
    }

    #[test]
    fn key_of_an_unscheduled_record_has_no_task() {
        for key in [
            Key::for_reconciler(),
            Key::for_repo_name(SourceId::GITHUB, "a/b"),
            KeyRange::for_named_queue_tickets("q").build_key("1"),
        ] {
            assert_eq!(key.decode_task(), None, "{key}");
        }
    }
}
