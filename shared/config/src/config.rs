//! The whole configuration, and the checks that involve more than one table.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use headsync_rules::Rules;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::call::CallConfig;
use crate::document::Document;
use crate::error::{ConfigError, suggest_name};
use crate::github::GitHub;
use crate::inbound::Inbound;
use crate::notification::{Notification, collect_notifications};
use crate::outbound::Outbound;
use crate::reconcile::Reconcile;
use crate::router::{RouterConfig, RulesParser};
use crate::secret::{Audience, Secret};
use crate::site::Site;
use crate::sites::Sites;
use crate::size::check_size;
use crate::source::SourceConfig;
use crate::source_kind::SourceKind;
use crate::sources::Sources;

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// Shadow mode: all events are processed, but no target or destination is called.
    pub shadow: bool,
    pub github: Option<Arc<GitHub>>,
    /// Includes `github`.
    pub sources: Sources,
    pub admin: Option<Admin>,
    pub call: Option<Arc<CallConfig>>,
    pub router: Option<Arc<RouterConfig>>,
    /// The router's rules. `None` until [`Self::with_rules`] is called.
    pub rules: Option<Arc<Rules>>,
    pub inbound: Inbound,
    pub outbound: Arc<Outbound>,
    pub reconcile: Reconcile,
    pub notifications: Vec<Arc<Notification>>,
    pub sites: Sites,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Admin {
    pub token: Secret,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ConfigFile {
    #[serde(default)]
    shadow: bool,
    github: Option<GitHub>,
    #[serde(default)]
    source: Vec<toml::Spanned<SourceConfig>>,
    admin: Option<Admin>,
    call: Option<toml::Spanned<CallConfig>>,
    router: Option<RouterConfig>,
    #[serde(default)]
    outbound: Outbound,
    #[serde(default)]
    inbound: Inbound,
    #[serde(default)]
    reconcile: Reconcile,
    #[serde(default)]
    notification: Vec<toml::Spanned<Notification>>,
    /// [`Config::add_sites`] parses these.
    #[serde(default, rename = "site")]
    _sites: IgnoredAny,
}

impl Config {
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        Self::parse_update(text, &Sites::default())
    }

    /// Like [`Self::parse`], but a site that equals one of `previous_sites` shares its memory.
    pub fn parse_update(text: &str, previous_sites: &Sites) -> Result<Self, ConfigError> {
        check_size(text)?;
        Self::parse_without_size_check(text, previous_sites)
    }

    /// Parses the active configuration, which must load even if it fails a check that applies to new input.
    pub fn parse_stored(text: &str, rules: Option<&str>) -> Result<Self, ConfigError> {
        Self::parse_without_size_check(text, &Sites::default())?.add_rules(rules, Rules::parse_stored)
    }

    /// Like [`Self::parse`], but it neither checks nor returns the sites.
    pub fn parse_without_sites(text: &str) -> Result<Self, ConfigError> {
        check_size(text)?;
        Self::parse_settings(&Document::split(text))
    }

    fn parse_without_size_check(text: &str, previous_sites: &Sites) -> Result<Self, ConfigError> {
        let document = Document::split(text);
        let mut config = Self::parse_settings(&document)?;
        config.add_sites(&document, previous_sites)?;
        Ok(config)
    }

    fn parse_settings(document: &Document) -> Result<Self, ConfigError> {
        let file: ConfigFile = document.settings.parse()?;
        let text = &document.settings.text;
        if let Some(call) = &file.call {
            call.get_ref().check().map_err(|message| ConfigError::at_offset(text, call.span().start, message))?;
        }
        let github = file.github.map(Arc::new);
        let mut sources = Sources::default();
        if let Some(github) = &github {
            sources.insert(SourceConfig::from_github(Arc::clone(github))).map_err(ConfigError::new)?;
        }
        for source in file.source {
            let offset = source.span().start;
            sources.insert(source.into_inner()).map_err(|message| ConfigError::at_offset(text, offset, message))?;
        }
        Ok(Self {
            shadow: file.shadow,
            github,
            sources,
            admin: file.admin,
            call: file.call.map(|call| Arc::new(call.into_inner())),
            router: file.router.map(Arc::new),
            rules: None,
            inbound: file.inbound,
            outbound: Arc::new(file.outbound),
            reconcile: file.reconcile,
            notifications: collect_notifications(text, file.notification)?,
            sites: Sites::default(),
        })
    }

    fn add_sites(&mut self, document: &Document, previous_sites: &Sites) -> Result<(), ConfigError> {
        let mut site_positions = HashMap::new();
        for section in document.iter_sections() {
            for site in section.parse_sites::<Site>()? {
                let offset = site.span().start;
                let site = site.into_inner();
                if self.sites.get(&site.name).is_some() {
                    return Err(section.create_error(offset, format!("two sites are named `{}`", site.name)));
                }
                let site = self.resolve_site(site).map_err(|message| section.create_error(offset, message))?;
                if !site.require.is_empty() {
                    site_positions.insert(site.name.clone(), (section, offset));
                }
                if previous_sites.get(&site.name) == Some(&site) {
                    self.sites.insert_from(previous_sites, &site.name);
                } else {
                    self.sites.insert(site);
                }
            }
        }
        self.sites.check_requirements().map_err(|error| {
            let (section, offset) = site_positions.get(&error.site_name).copied().unwrap_or((&document.settings, 0));
            section.create_error(offset, error.to_string())
        })
    }

    /// `text` is the content of the file that `rules` under `[router]` names. It is ignored without that table.
    pub fn with_rules(self, text: Option<&str>) -> Result<Self, ConfigError> {
        self.add_rules(text, Rules::parse)
    }

    fn add_rules(self, text: Option<&str>, parse: RulesParser) -> Result<Self, ConfigError> {
        let rules = match (&self.router, text) {
            (None, _) => None,
            (Some(router), Some(text)) => Some(Arc::new(router.parse_rules(text, parse)?)),
            (Some(_), None) => {
                return Err(ConfigError::new(
                    "the configuration has a [router] table, but the text of its `rules` file was not provided".into(),
                ));
            }
        };
        Ok(Self { rules, ..self })
    }

    /// Returns the environment variables that the rules read. Unlike the other secrets, they may be unset.
    pub fn get_rule_variables(&self) -> Vec<Secret> {
        let names =
            self.rules.iter().flat_map(|rules| rules.get_variable_names()).filter(|name| !name.starts_with("AWS_"));
        names.map(|name| Secret::Env(name.into())).collect()
    }

    /// Associates `site` with its source, and checks that its keys are consistent with each other and with the rest
    /// of the configuration.
    pub fn resolve_site(&self, mut site: Site) -> Result<Site, String> {
        match site.resolve_repo(&self.sources).and_then(|kind| self.check_site(&site, kind)) {
            Ok(()) => Ok(site),
            Err(message) => Err(format!("site `{}`: {message}", site.name)),
        }
    }

    fn check_site(&self, site: &Site, kind: SourceKind) -> Result<(), String> {
        if self.sources.is_empty() {
            return Err("the configuration needs a [github] table".into());
        }
        if self.sources.get(site.repo.get_source()).is_none() {
            return Err("set `source` to the name of a [[source]], or add a [github] table".into());
        }
        self.sites.check_capacity(site)?;
        site.check(kind)
    }

    /// The subscriptions that receive events: none in shadow mode.
    pub fn iter_active_notifications(&self) -> impl Iterator<Item = &Notification> {
        self.notifications.iter().filter(|_| !self.shadow).map(Arc::as_ref)
    }

    /// Checks that each name in a notification's `sites` is a site of this configuration or one of `added_sites`.
    pub fn check_notification_sites(&self, added_sites: &[&Site]) -> Result<(), String> {
        let added_names: BTreeSet<_> = added_sites.iter().map(|site| site.name.as_str()).collect();
        let is_unknown = |name: &&str| self.sites.get(name).is_none() && !added_names.contains(name);
        for notification in &self.notifications {
            if let Some(name) = notification.iter_site_names().find(is_unknown) {
                let suggestion = suggest_name(name, self.sites.iter().map(|site| site.name.as_str()));
                return Err(format!(
                    "notification `{}`: `sites` contains {name:?}, but no site has that name{suggestion}",
                    notification.name
                ));
            }
        }
        Ok(())
    }

    /// Returns every secret reference, with the component that reads it.
    pub fn collect_secrets(&self) -> BTreeSet<(Audience, &Secret)> {
        let sources = self.sources.iter().flat_map(|source| source.iter_secrets());
        let admin = self.admin.iter().map(|admin| (Audience::Admin, &admin.token));
        let call = self.call.iter().flat_map(|call| call.iter_secrets());
        let router = self.router.iter().flat_map(|router| &router.secret).map(|secret| (Audience::Worker, secret));
        sources
            .chain(admin)
            .chain(call)
            .chain(router)
            .chain(self.notifications.iter().flat_map(|notification| notification.iter_secrets()))
            .chain(self.sites.iter().flat_map(|site| site.iter_secrets()))
            .collect()
    }
}
