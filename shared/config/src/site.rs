//! One `[[site]]`.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use headsync_model::{GITHUB_SOURCE_NAME, SourceId};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

use crate::confirm::ConfirmationMethod;
use crate::document::Document;
use crate::duration;
use crate::entity::EntityRules;
use crate::error::ConfigError;
use crate::freeze::{FreezeWindow, deserialize_windows, find_freeze_end};
use crate::keywords::parse_toml;
use crate::limit::Limit;
use crate::metadata::Metadata;
use crate::name::{deserialize_branch_name, deserialize_site_name, deserialize_source_name};
use crate::path_filter::PathFilter;
use crate::preview::{PreviewMode, PreviewSettings};
use crate::repo::RepoSpec;
use crate::report::Report;
use crate::requirements::Requirements;
use crate::retry::RetryPolicy;
use crate::secret::{Audience, Secret, TemplateOrSecret};
use crate::source::format_source_label;
use crate::source_kind::SourceKind;
use crate::sources::Sources;
use crate::tag::TagSelector;
use crate::target::Target;
use crate::template::Template;
use crate::text_list::{deserialize_exclusions, deserialize_skip_markers};
use crate::version::VersionRange;

/// Shared by the `command` sites that have no `limit`, so that one push cannot exhaust the machine.
/// The group name is hashed into a store key, so it must not change.
static DEFAULT_COMMAND_LIMIT: LazyLock<Limit> =
    LazyLock::new(|| Limit { concurrency: Some(16), rate: None, group: Some("commands without a limit".into()) });

/// Large optional keys are boxed and large defaults are shared, because a process may hold 100,000 sites.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Site {
    #[serde(deserialize_with = "deserialize_site_name")]
    pub name: String,
    /// The name of the source.
    #[serde(default = "get_default_source", deserialize_with = "deserialize_source_name")]
    pub source: String,
    /// Belongs to no source until [`Self::resolve_repo`] has succeeded.
    #[serde(deserialize_with = "RepoSpec::deserialize_unresolved")]
    pub repo: RepoSpec,
    /// [`Self::resolve_repo`] adds these to `repo`.
    #[serde(default, deserialize_with = "deserialize_exclusions")]
    exclude: Vec<String>,
    /// `None` follows the repo's default branch.
    #[serde(default, deserialize_with = "deserialize_branch_name")]
    pub branch: Option<String>,
    tag: Option<Box<TagSelector>>,
    /// Also in `tag`.
    pub(crate) version: Option<Box<VersionRange>>,
    #[serde(default = "get_default_requirements")]
    pub require: Arc<Requirements>,
    #[serde(default, deserialize_with = "deserialize_windows")]
    pub freeze: Vec<FreezeWindow>,
    #[serde(default, deserialize_with = "deserialize_skip_markers")]
    pub skip_markers: Vec<String>,
    #[serde(default)]
    pub auto_rollback: bool,
    /// `None` means `Deploy`, except for the repos that a pattern matches initially.
    pub first_sight: Option<FirstSight>,
    #[serde(default = "duration::from_seconds::<2>", deserialize_with = "duration::deserialize_nonnegative")]
    pub debounce: Duration,
    /// The maximum time by which continuous pushes can postpone a deploy.
    #[serde(default = "duration::from_seconds::<420>", deserialize_with = "duration::deserialize_nonnegative")]
    pub max_wait: Duration,
    #[serde(default = "get_default_retry_policy")]
    pub retry: Arc<RetryPolicy>,
    pub target: Target,
    confirm: Option<Box<ConfirmationMethod>>,
    pub limit: Option<Box<Limit>>,
    pub report: Option<Box<Report>>,
    #[serde(default)]
    pub paths: PathFilter,
    #[serde(default, rename = "entity")]
    pub entities: EntityRules,
    /// The maximum number of entities that are synced concurrently.
    #[serde(rename = "width", default = "get_default_entity_concurrency")]
    pub entity_concurrency: usize,
    #[serde(default, rename = "previews")]
    preview_mode: PreviewMode,
    /// Whether the site deploys pull requests.
    #[serde(skip)]
    pub previews: bool,
    pub(crate) preview: Option<Box<PreviewSettings>>,
    /// What [`Self::for_previews`] returns. `None` if that is the site itself.
    #[serde(skip)]
    preview_variant: Option<Box<Site>>,
    #[serde(default = "get_default_draft_previews")]
    pub draft_previews: bool,
    /// Off by default, because the builder would run a fork's untrusted code.
    #[serde(default)]
    pub fork_previews: bool,
    /// Authenticates triggers. `None` disables them.
    pub trigger_token: Option<Box<Secret>>,
    /// The site is rebuilt when its last build reaches this age, in case a trigger was lost.
    #[serde(default, deserialize_with = "duration::deserialize_optional")]
    pub max_age: Option<Duration>,
    /// Takes part only in comparisons, so that `apply` reports its change.
    metadata: Option<Metadata>,
}

/// Calls the derived function, which `remote` makes inherent, and then sets the fields that depend on others.
impl<'de> Deserialize<'de> for Site {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut site = Site::deserialize(deserializer)?;
        site.previews = site.preview_mode != PreviewMode::Off;
        if let Some(tag) = &mut site.tag {
            tag.set_range(site.version.as_deref().cloned());
        }
        site.preview_variant = site.build_preview_variant().map(Box::new);
        Ok(site)
    }
}

/// How a site handles the first head that it observes on a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FirstSight {
    Deploy,
    /// Records the head as live without deploying it.
    Adopt,
}

impl Site {
    /// Parses a file that contains the keys of one site. Only a `repo` on GitHub is resolved.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let mut site: Self = parse_toml(text).map_err(|error| ConfigError::from_toml(text, &error))?;
        if site.source == GITHUB_SOURCE_NAME {
            site.resolve_repo(&Sources::default()).map_err(ConfigError::new)?;
        }
        Ok(site)
    }

    /// Associates `repo` with the site's source, whose kind determines its syntax. Returns that kind.
    pub fn resolve_repo(&mut self, sources: &Sources) -> Result<SourceKind, String> {
        let (id, kind) = match sources.find_by_name(&self.source) {
            Some(source) => (source.id, source.kind),
            None if self.source == GITHUB_SOURCE_NAME => (SourceId::GITHUB, SourceKind::GitHub),
            None => return Err(format!("no [[source]] is named `{}`", self.source)),
        };
        self.repo = RepoSpec::parse(self.repo.as_str(), id, kind)?.with_exclusions(&self.exclude, kind)?;
        if let Some(variant) = &mut self.preview_variant {
            variant.repo = self.repo.clone();
        }
        Ok(kind)
    }

    /// How a message refers to the site's source.
    pub fn get_source_label(&self) -> String {
        format_source_label(&self.source)
    }

    /// Returns each `[[site]]` table of a configuration file as JSON, keyed by site name.
    pub fn extract_definitions(text: &str) -> Result<BTreeMap<String, String>, ConfigError> {
        let mut definitions = BTreeMap::new();
        for section in Document::split(text).iter_sections() {
            for site in section.parse_sites::<serde_json::Value>()?.into_iter().map(toml::Spanned::into_inner) {
                definitions.extend(site["name"].as_str().map(|name| (name.to_owned(), site.to_string())));
            }
        }
        Ok(definitions)
    }

    /// Returns the site's `limit`, or the default for its kind of target.
    pub fn get_limit(&self) -> Option<&Limit> {
        match &self.limit {
            None if self.target.is_command() => Some(&DEFAULT_COMMAND_LIMIT),
            limit => limit.as_deref(),
        }
    }

    /// Whether the heads of the initially matched repos are recorded as live without a deploy.
    pub fn should_adopt_initial_heads(&self) -> bool {
        self.first_sight.map_or(self.repo.is_pattern(), |first_sight| first_sight == FirstSight::Adopt)
    }

    /// Describes the settings that can make a deploy fail, other than [the destination](Target::describe_destination).
    /// Rollouts store a hash of this text, so it must not change between releases.
    pub fn describe_delivery_settings(&self) -> String {
        let confirm = self.get_confirmation();
        let mut parts: Vec<_> = self.target.collect_secrets().into_iter().map(Secret::to_string).collect();
        parts.push(self.target.get_timeout().as_millis().to_string());
        parts.push(confirm.get_timeout().unwrap_or_default().as_millis().to_string());
        parts.push(confirm.is_callback().to_string());
        parts.extend(confirm.get_probe_url().map(TemplateOrSecret::describe));
        if let Target::Jenkins(target) = &self.target {
            parts.push(target.user.clone());
        }
        if let Target::Http(target) = &self.target {
            parts.extend(target.sigv4.map(|service| service.get_signing_name().to_owned()));
        }
        if let Target::Command(target) = &self.target {
            parts.extend(target.user.clone());
        }
        parts.join("\n")
    }

    /// Returns the site's `confirm`, or the default for its target.
    pub fn get_confirmation(&self) -> &ConfirmationMethod {
        self.confirm.as_deref().unwrap_or_else(|| ConfirmationMethod::get_default(&self.target))
    }

    /// Includes the secrets of previews. A secret may occur more than once.
    pub fn iter_secrets(&self) -> impl Iterator<Item = (Audience, &Secret)> {
        let worker_secrets = self.iter_variants().flat_map(|variant| {
            let probe_secret = variant.get_confirmation().get_probe_url().and_then(TemplateOrSecret::as_secret);
            variant.target.collect_secrets().into_iter().chain(probe_secret).map(|secret| (Audience::Worker, secret))
        });
        worker_secrets.chain(self.trigger_token.as_deref().map(|token| (Audience::Receiver, token)))
    }

    /// Whether the `report.name` of the site or of its previews can be the status `status_name`.
    pub fn report_name_matches(&self, status_name: &str) -> bool {
        let mut reports = self.iter_variants().filter_map(|variant| variant.report.as_ref());
        reports.any(|report| report.matches_status(&self.name, status_name))
    }

    pub fn is_excluded(&self, full_name: &str) -> bool {
        self.repo.excludes(full_name)
    }
}

/// Deploy policy.
impl Site {
    /// Whether a policy applies to production.
    pub fn has_policy(&self) -> bool {
        self.has_production() && (self.has_production_policy() || !self.skip_markers.is_empty())
    }

    /// Whether production may deploy a commit other than the head of its branch.
    pub fn has_candidates(&self) -> bool {
        self.has_production() && (self.tag.is_some() || !self.require.is_empty() || !self.skip_markers.is_empty())
    }

    /// Whether the site sets a policy key that previews ignore.
    pub(crate) fn has_production_policy(&self) -> bool {
        self.tag.is_some() || !self.require.is_empty() || !self.freeze.is_empty() || self.auto_rollback
    }

    /// Rollouts store a hash of this text, so it must not change between releases.
    pub fn describe_policy(&self) -> Option<String> {
        self.has_policy().then(|| {
            let tag = self.get_tag_selector().map(TagSelector::describe);
            let windows: Vec<_> = self.freeze.iter().map(FreezeWindow::describe).collect();
            serde_json::json!([tag, self.require.describe(), windows, self.skip_markers, self.auto_rollback])
                .to_string()
        })
    }

    pub fn get_tag_selector(&self) -> Option<&TagSelector> {
        self.tag.as_deref()
    }

    /// Returns the first of `skip_markers` that `commit_message` contains, in any letter case.
    pub fn find_skip_marker(&self, commit_message: &str) -> Option<&str> {
        let message = commit_message.to_lowercase();
        self.skip_markers.iter().map(String::as_str).find(|marker| message.contains(&marker.to_lowercase()))
    }

    /// Returns when the freeze that is in force at `now` ends. Overlapping and adjacent windows count as one.
    /// The search is bounded, so a freeze of thousands of windows may continue at the result.
    pub fn get_freeze_end(&self, now: Timestamp) -> Option<Timestamp> {
        find_freeze_end(&self.freeze, now)
    }
}

/// Previews.
impl Site {
    /// False for `previews = "only"`.
    pub fn has_production(&self) -> bool {
        self.preview_mode != PreviewMode::Only
    }

    /// The site as its previews see it: with `preview` applied, and with no policy but `skip_markers`.
    pub fn for_previews(&self) -> &Self {
        self.preview_variant.as_deref().unwrap_or(self)
    }

    /// [`Self::for_previews`] for a pull request, and the site itself for production.
    pub fn for_pull_request(&self, number: Option<u64>) -> &Self {
        if number.is_some() { self.for_previews() } else { self }
    }

    /// The site, and then [`Self::for_previews`] if the site has a `preview` table.
    pub fn iter_variants(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.preview_variant.as_deref().filter(|_| self.preview.is_some()))
    }

    /// `preview.url`, or else the `url` of the previews' `report`.
    pub fn get_preview_url(&self) -> Option<&Template> {
        let url = self.preview.as_ref().and_then(|settings| settings.url.as_ref());
        url.or_else(|| self.for_previews().report.as_ref()?.url.as_ref())
    }

    pub fn has_preview_comment(&self) -> bool {
        self.preview.as_ref().is_some_and(|settings| settings.comment.unwrap_or(settings.url.is_some()))
    }

    /// Describes the link in a pull request's comment. `None` if the site posts no comments.
    pub fn describe_preview_comment(&self) -> Option<String> {
        self.has_preview_comment().then(|| self.get_preview_url().map(Template::describe).unwrap_or_default())
    }

    fn build_preview_variant(&self) -> Option<Self> {
        if !self.previews || (self.preview.is_none() && !self.has_production_policy()) {
            return None;
        }
        let site = self.clone();
        let PreviewSettings { target, confirm, report, url, .. } = self.preview.as_deref().cloned().unwrap_or_default();
        let report = report.or(site.report.map(|report| *report));
        Some(Self {
            target: target.unwrap_or(site.target),
            confirm: confirm.map(Box::new).or(site.confirm),
            report: report.map(|report| Box::new(Report { url: url.or(report.url), ..report })),
            tag: None,
            version: None,
            require: get_default_requirements(),
            freeze: Vec::new(),
            auto_rollback: false,
            ..site
        })
    }
}

fn get_default_source() -> String {
    GITHUB_SOURCE_NAME.into()
}

fn get_default_requirements() -> Arc<Requirements> {
    static DEFAULT: LazyLock<Arc<Requirements>> = LazyLock::new(Arc::default);
    Arc::clone(&DEFAULT)
}

fn get_default_retry_policy() -> Arc<RetryPolicy> {
    static DEFAULT: LazyLock<Arc<RetryPolicy>> = LazyLock::new(Arc::default);
    Arc::clone(&DEFAULT)
}

fn get_default_draft_previews() -> bool {
    true
}

fn get_default_entity_concurrency() -> usize {
    16
}
