//! The `[[notification]]` tables.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::error::ConfigError;
use crate::http_url::check_url;
use crate::name::deserialize_notification_name;
use crate::retry::RetryPolicy;
use crate::secret::{Audience, Secret, TemplateOrSecret};
use crate::target::EventBridgeTarget;

/// Bounds the writes that one event causes, and lets `serve` reserve connections for each subscription.
pub const MAX_NOTIFICATIONS: u32 = 32;

const HTTP_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_EVENTBRIDGE_TIMEOUT: Duration = Duration::from_mins(1);

/// A subscription: which events are sent, and to where.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(try_from = "NotificationTable")]
pub struct Notification {
    pub name: String,
    pub destination: NotificationDestination,
    pub retry: RetryPolicy,
    events: BTreeSet<NotificationType>,
    /// `None` selects every site.
    sites: Option<BTreeSet<String>>,
}

#[derive(Debug, PartialEq)]
pub enum NotificationDestination {
    Http { url: TemplateOrSecret, format: NotificationFormat, secret: Option<Secret> },
    EventBridge(EventBridgeTarget),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NotificationFormat {
    #[default]
    Json,
    Slack,
    Discord,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, VariantArray)]
#[serde(into = "&str", try_from = "String")]
pub enum NotificationType {
    DeployStarted,
    DeploySucceeded,
    DeployFailed,
    DeployRolledBack,
    ApprovalRequested,
    SiteStale,
    SiteUnreachable,
    SiteDrifted,
    SiteRecovered,
    SourceFailing,
    SourceRecovered,
    /// The sample that `headsync notification test` sends, whatever `events` selects.
    Test,
}

impl NotificationType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::DeployStarted => "deploy.started",
            Self::DeploySucceeded => "deploy.succeeded",
            Self::DeployFailed => "deploy.failed",
            Self::DeployRolledBack => "deploy.rolled_back",
            Self::ApprovalRequested => "approval.requested",
            Self::SiteStale => "site.stale",
            Self::SiteUnreachable => "site.unreachable",
            Self::SiteDrifted => "site.drifted",
            Self::SiteRecovered => "site.recovered",
            Self::SourceFailing => "source.failing",
            Self::SourceRecovered => "source.recovered",
            Self::Test => "notification.test",
        }
    }

    /// Whether the periodic health check produces events of this type.
    fn is_health_event(self) -> bool {
        use NotificationType::*;
        matches!(self, SiteStale | SiteUnreachable | SiteDrifted | SiteRecovered | SourceFailing | SourceRecovered)
    }

    /// The failures, and their recoveries.
    fn is_default(self) -> bool {
        self.is_health_event() || matches!(self, Self::DeployFailed | Self::DeployRolledBack)
    }
}

impl From<NotificationType> for &str {
    fn from(kind: NotificationType) -> Self {
        kind.as_str()
    }
}

impl TryFrom<String> for NotificationType {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::VARIANTS.iter().copied().find(|kind| kind.as_str() == name).ok_or_else(|| {
            let selectable = Self::VARIANTS.iter().filter(|kind| **kind != Self::Test);
            let names: Vec<_> = selectable.map(|kind| kind.as_str()).collect();
            format!("{name:?} is not an event type; expected one of {}", names.join(", "))
        })
    }
}

impl Notification {
    pub fn includes_type(&self, kind: NotificationType) -> bool {
        self.events.contains(&kind)
    }

    pub fn includes_site(&self, site_name: &str) -> bool {
        self.sites.as_ref().is_none_or(|sites| sites.contains(site_name))
    }

    /// The names in `sites`.
    pub fn iter_site_names(&self) -> impl Iterator<Item = &str> {
        self.sites.iter().flatten().map(String::as_str)
    }

    pub fn includes_health_events(&self) -> bool {
        self.events.iter().any(|kind| kind.is_health_event())
    }

    /// The time limit of one attempt.
    pub fn get_timeout(&self) -> Duration {
        match &self.destination {
            NotificationDestination::Http { .. } => HTTP_TIMEOUT,
            NotificationDestination::EventBridge(target) => target.timeout,
        }
    }

    pub fn iter_secrets(&self) -> impl Iterator<Item = (Audience, &Secret)> {
        let secrets = match &self.destination {
            NotificationDestination::Http { url, secret, .. } => [url.as_secret(), secret.as_ref()],
            NotificationDestination::EventBridge(_) => [None, None],
        };
        secrets.into_iter().flatten().map(|secret| (Audience::Worker, secret))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NotificationTable {
    #[serde(deserialize_with = "deserialize_notification_name")]
    name: String,
    url: Option<TemplateOrSecret>,
    eventbridge: Option<EventBridgeTarget>,
    #[serde(default)]
    format: NotificationFormat,
    secret: Option<Secret>,
    events: Option<BTreeSet<NotificationType>>,
    sites: Option<BTreeSet<String>>,
    #[serde(default)]
    retry: RetryPolicy,
}

impl TryFrom<NotificationTable> for Notification {
    type Error = String;

    fn try_from(table: NotificationTable) -> Result<Self, String> {
        let NotificationTable { name, url, eventbridge, format, secret, events, sites, retry } = table;
        let add_name = |message: &str| format!("notification `{name}`: {message}");
        let destination = build_destination(url, eventbridge, format, secret).map_err(|message| add_name(&message))?;
        if events.as_ref().is_some_and(BTreeSet::is_empty) {
            return Err(add_name("`events` is empty; omit it to select the failures and their recoveries"));
        }
        if sites.as_ref().is_some_and(BTreeSet::is_empty) {
            return Err(add_name("`sites` is empty; omit it to select every site"));
        }
        let default_events = NotificationType::VARIANTS.iter().copied().filter(|kind| kind.is_default());
        Ok(Self { name, destination, retry, events: events.unwrap_or_else(|| default_events.collect()), sites })
    }
}

fn build_destination(
    url: Option<TemplateOrSecret>,
    eventbridge: Option<EventBridgeTarget>,
    format: NotificationFormat,
    secret: Option<Secret>,
) -> Result<NotificationDestination, String> {
    match (url, eventbridge) {
        (Some(url), None) => {
            if url.as_template().is_some_and(|template| !template.is_literal()) {
                return Err("`url` cannot contain variables".into());
            }
            check_url(&url)?;
            Ok(NotificationDestination::Http { url, format, secret })
        }
        (None, Some(target)) => {
            if format != NotificationFormat::Json || secret.is_some() {
                return Err("`format` and `secret` apply to a `url`, not to `eventbridge`".into());
            }
            if target.timeout > MAX_EVENTBRIDGE_TIMEOUT {
                return Err("the `timeout` of `eventbridge` is at most one minute".into());
            }
            target.check()?;
            Ok(NotificationDestination::EventBridge(target))
        }
        _ => Err("set exactly one of `url` and `eventbridge`".into()),
    }
}

/// Checks the tables against each other. `text` is the file that they were parsed from.
pub(crate) fn collect_notifications(
    text: &str,
    tables: Vec<toml::Spanned<Notification>>,
) -> Result<Vec<Arc<Notification>>, ConfigError> {
    let mut notifications = Vec::<Arc<Notification>>::new();
    for table in tables {
        let offset = table.span().start;
        let notification = table.into_inner();
        if notifications.iter().any(|other| other.name == notification.name) {
            let message = format!("two notifications are named `{}`", notification.name);
            return Err(ConfigError::at_offset(text, offset, message));
        }
        if notifications.len() == MAX_NOTIFICATIONS as usize {
            let message = format!("a configuration has at most {MAX_NOTIFICATIONS} [[notification]] tables");
            return Err(ConfigError::at_offset(text, offset, message));
        }
        notifications.push(Arc::new(notification));
    }
    Ok(notifications)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    const URL: &str = "url = \"https://hooks.example/T0/hunter2\"";

    fn parse_notification(keys: &str) -> Result<Arc<Notification>, String> {
        let config = Config::parse(&format!("[[notification]]\nname = \"ops\"\n{keys}"));
        Ok(config.map_err(|error| error.to_string())?.notifications.remove(0))
    }

    #[test]
    fn defaults_select_failures_and_recoveries_of_every_site() {
        let notification = parse_notification(URL).unwrap();
        let excluded = NotificationType::VARIANTS.iter().filter(|kind| !notification.includes_type(**kind));
        let excluded: Vec<_> = excluded.map(|kind| kind.as_str()).collect();
        assert_eq!(excluded, ["deploy.started", "deploy.succeeded", "approval.requested", "notification.test"]);
        assert!(notification.includes_site("docs"));
    }

    #[test]
    fn invalid_table_is_rejected_with_its_cause_and_without_its_url() {
        for (keys, expected) in [
            (String::new(), "exactly one of `url` and `eventbridge`"),
            (format!("{URL}\neventbridge = {{}}"), "exactly one of `url` and `eventbridge`"),
            ("url = \"ftp://hooks.example/hunter2\"".into(), "must start with http"),
            ("eventbridge = {}\nformat = \"slack\"".into(), "apply to a `url`"),
            ("eventbridge = { source = \"aws.s3\" }".into(), "`source` must not"),
            (format!("{URL}\nevents = []"), "`events` is empty"),
            (format!("{URL}\nsites = []"), "`sites` is empty"),
            (format!("{URL}\nevents = [\"deploy.fail\"]"), "expected one of deploy.started,"),
            (format!("{URL}\nsecret = \"hunter2\""), "cannot be written inline"),
            (format!("{URL}\n[[notification]]\nname = \"ops\"\n{URL}"), "two notifications are named `ops`"),
        ] {
            let error = parse_notification(&keys).unwrap_err();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{keys}: {error}");
        }
    }
}
