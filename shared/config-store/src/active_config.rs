//! One version of the configuration, as a process holds it. Nothing here performs I/O.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use headsync_config::{Config, ConfigError, Site, Sites, Sources};
use headsync_model::{Hold, SourceId, compute_stable_hash};
use jiff::Timestamp;
use rpds::HashTrieMapSync;

use crate::fingerprint::Fingerprint;
use crate::pointer::{ConfigPointer, SnapshotPhase};
use crate::precondition::format_etag;
use crate::restore::RestoreState;
use crate::site_state::{RENAME_PERIOD, SiteChange, SiteState};

/// After this period a removed site's previews have been torn down, or their teardown is failing.
const TEARDOWN_PERIOD: Duration = Duration::from_hours(1);

/// Each of these takes about 30 read units, at which a partition serves 100 cold starts a second.
const LARGE_RECORD_COUNT: usize = 512;
const LARGE_FILE_BYTES: usize = 1 << 20;

/// The text that an operator applies.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConfigFiles {
    pub text: String,
    pub rules: Option<String>,
}

impl ConfigFiles {
    pub fn parse(&self) -> Result<Config, ConfigError> {
        self.parse_update(&Sites::default())
    }

    /// See [`Config::parse_update`].
    pub fn parse_update(&self, previous_sites: &Sites) -> Result<Config, ConfigError> {
        Config::parse_update(&self.text, previous_sites)?.with_rules(self.rules.as_deref())
    }
}

impl From<&str> for ConfigFiles {
    fn from(text: &str) -> Self {
        Self { text: text.into(), rules: None }
    }
}

/// By site name.
pub(crate) type SiteChanges = BTreeMap<String, SiteChange>;

/// A [`SiteState`] with its definitions parsed.
#[derive(Debug)]
struct ParsedSiteState {
    state: SiteState,
    former_sites: Vec<Site>,
}

#[derive(Clone, Debug, Default)]
pub struct ActiveConfig {
    /// Zero until a configuration is applied.
    pub version: u64,
    /// Excludes the sites that were added through the API.
    pub file_sites: Sites,
    pub(crate) file_id: u64,
    pub(crate) restore: RestoreState,
    /// As of `version`. The snapshot may have been completed since.
    pub(crate) has_snapshot: bool,
    files: Arc<ConfigFiles>,
    /// The JSON of each site of `files`, which is parsed when a client first reads a definition.
    file_definitions: Arc<OnceLock<BTreeMap<String, String>>>,
    config: Config,
    /// The JSON of each added site that has previews, builds to poll, or a source other than GitHub.
    added_definitions: HashTrieMapSync<String, String>,
    site_states: HashTrieMapSync<String, Arc<ParsedSiteState>>,
    last_removal_at: Option<Timestamp>,
    has_fingerprints: bool,
}

impl Deref for ActiveConfig {
    type Target = Config;

    fn deref(&self) -> &Config {
        &self.config
    }
}

impl ActiveConfig {
    pub(crate) fn new(pointer: &ConfigPointer, files: ConfigFiles, config: Config) -> Self {
        Self {
            version: pointer.version,
            file_sites: config.sites.clone(),
            file_id: pointer.file_id,
            has_snapshot: pointer.snapshot == Some(SnapshotPhase::Complete),
            files: files.into(),
            config,
            has_fingerprints: pointer.has_fingerprints,
            ..Self::default()
        }
    }

    /// The files as they were applied, without the sites that were added since.
    pub fn get_files(&self) -> &ConfigFiles {
        &self.files
    }

    /// Whether cold starts need a snapshot.
    pub(crate) fn is_large(&self) -> bool {
        self.count_added_sites() + self.site_states.size() > LARGE_RECORD_COUNT
            || self.files.text.len() > LARGE_FILE_BYTES
    }

    fn count_added_sites(&self) -> usize {
        self.sites.iter().len().saturating_sub(self.file_sites.iter().len())
    }

    /// Changes with the files, and not with an added site. `None` until a configuration is applied.
    pub fn get_file_etag(&self) -> Option<String> {
        (self.version > 0).then(|| format_etag(self.file_id))
    }

    pub(crate) fn get_file_definition(&self, name: &str) -> Option<&String> {
        self.file_sites.get(name)?;
        self.file_definitions.get_or_init(|| Site::extract_definitions(&self.files.text).unwrap_or_default()).get(name)
    }

    /// The former definitions that teardowns and open builds may still use.
    pub fn iter_former_sites(&self) -> impl Iterator<Item = &Site> {
        self.site_states.values().flat_map(|parsed| &parsed.former_sites)
    }

    /// When a site of this name was last removed or moved, until that record expires.
    pub fn get_removal_time(&self, site: &str) -> Option<Timestamp> {
        self.get_site_state(site)?.removed_at
    }

    /// Every new `sequence` must be higher than this.
    pub fn get_sequence_floor(&self) -> u64 {
        self.restore.sequence_floor
    }

    /// A hash of the patterns that can match the repos of `account` on `source`. `None` means any account.
    pub fn hash_patterns(&self, source: SourceId, account: Option<&str>) -> u64 {
        let add_site = |hash, site: &Site| {
            let mut text = format!("{} {}", site.name, site.repo);
            text.extend(site.repo.get_exclusions().iter().map(|exclusion| format!(" !{exclusion}")));
            hash ^ compute_stable_hash(&text)
        };
        match account {
            Some(owner) => self.sites.find_pattern_sites_by_owner(source, owner).fold(0, add_site),
            None => self.sites.find_pattern_sites_by_source(source).fold(0, add_site),
        }
    }

    /// The sites that were added through the API, and that `file` does not define.
    pub fn list_added_sites<'a>(&'a self, file: &'a Config) -> impl Iterator<Item = &'a Site> {
        let is_added = |site: &&Site| self.file_sites.get(&site.name).is_none() && file.sites.get(&site.name).is_none();
        // Most configurations have no added sites, and the limit saves them the search.
        self.sites.iter().filter(is_added).take(self.count_added_sites())
    }

    pub fn get_fingerprint(&self, site: &Site) -> Fingerprint {
        let removed_at = self.get_site_state(&site.name).and_then(|state| state.removed_at);
        let fingerprint = Fingerprint::new(site).with_dependents(self.sites.get_longest_soak(&site.name));
        Fingerprint { removed_at, restored_at: self.restore.restored_at, ..fingerprint }
    }

    /// The fingerprint to assume for a format 1 rollout, which has none.
    pub fn get_initial_fingerprint(&self, site: &Site) -> Fingerprint {
        let stored = self.get_site_state(&site.name).and_then(|state| state.initial_fingerprint);
        stored.unwrap_or_else(|| Fingerprint::new(site))
    }

    /// Changes whenever the site's rollouts have to be reconfigured.
    pub fn get_revision(&self, site: &Site) -> u32 {
        self.get_fingerprint(site).compute_revision(self.get_site_pause(&site.name).map(|pause| pause.since))
    }

    /// The pause may have expired.
    pub fn get_site_pause(&self, site: &str) -> Option<&Hold> {
        self.get_site_state(site)?.pause.as_ref()
    }

    pub fn get_active_site_pause(&self, site: &str, now: Timestamp) -> Option<&Hold> {
        self.get_site_pause(site).filter(|pause| !pause.is_expired(now))
    }

    /// The latest former definition of the site `name` whose `repo` was `repo_spec`.
    pub fn get_former_site(&self, name: &str, repo_spec: &str, needs_previews: bool) -> Option<&Site> {
        let mut sites = self.site_states.get(name)?.former_sites.iter();
        sites.find(|site| site.repo.as_str().eq_ignore_ascii_case(repo_spec) && (site.previews || !needs_previews))
    }

    /// Whether a new rollout may succeed the rollout of a site that was renamed or moved.
    pub fn may_have_predecessor(&self, is_preview: bool, now: Timestamp) -> bool {
        let period = if is_preview { TEARDOWN_PERIOD } else { RENAME_PERIOD };
        self.last_removal_at.is_some_and(|removed_at| now < removed_at + period)
    }

    /// When `site` was removed, if that is recent enough for a new site to count as its rename.
    pub fn get_recent_removal(&self, site: &str, now: Timestamp) -> Option<Timestamp> {
        let removed_at = self.get_site_state(site)?.removed_at?;
        (self.sites.get(site).is_none() && now < removed_at + RENAME_PERIOD).then_some(removed_at)
    }

    /// The configuration that applying `file` would produce.
    pub fn with_file(&self, file: &Config, now: Timestamp) -> Result<Self, ConfigError> {
        Ok(self.replace_file(file, now)?.0)
    }

    /// The configuration that adding the site `json` would produce. An empty `json` removes the site.
    pub fn with_site(&self, name: &str, json: &str, now: Timestamp) -> Result<Self, ConfigError> {
        Ok(self.replace_site(name, json, now)?.0)
    }

    /// Like [`Self::with_file`], and also returns the changes to store.
    pub(crate) fn replace_file(&self, file: &Config, now: Timestamp) -> Result<(Self, SiteChanges), ConfigError> {
        let moved_sites = self.list_moved_sites(file)?;
        let removed = self.file_sites.iter().filter(|site| file.sites.get(&site.name).is_none());
        let replacements = removed.map(|site| (&*site.name, None));
        let replacements =
            replacements.chain(file.sites.iter().chain(&moved_sites).map(|site| (&*site.name, Some(site))));
        // Parsed only if a former definition has to be kept.
        let definitions = LazyCell::new(|| Site::extract_definitions(&self.files.text).unwrap_or_default());
        let get_definition = |name: &str| self.added_definitions.get(name).or_else(|| definitions.get(name)).cloned();
        let changes = self.list_site_changes(replacements, get_definition, now);

        let mut next = Self { config: file.clone(), file_sites: file.sites.clone(), ..self.clone() };
        next.config.sites = self.merge_sites(file, moved_sites)?;
        next.apply_changes(&changes, now)?;
        Ok((next, changes))
    }

    /// The sites of `file` and the added sites. Fails if `file` makes the `require` of an added site impossible.
    fn merge_sites(&self, file: &Config, moved_sites: Vec<Site>) -> Result<Sites, ConfigError> {
        let mut sites = file.sites.clone();
        for site in self.list_added_sites(file) {
            sites.insert_from(&self.sites, &site.name);
        }
        for site in moved_sites {
            sites.insert(site);
        }
        match sites.check_requirements() {
            Ok(()) => Ok(sites),
            Err(error) if file.sites.get(&error.site_name).is_some() => Err(ConfigError::new(error.to_string())),
            Err(error) => Err(create_added_site_error(&error.to_string())),
        }
    }

    /// The added sites whose source has another kind or URL in `file`, resolved again. Fails if `file` leaves an
    /// added site without a source that supports it.
    fn list_moved_sites(&self, file: &Config) -> Result<Vec<Site>, ConfigError> {
        let is_moved = |site: &&Site| {
            let source = site.repo.get_source();
            !source.is_github() && file.sources.get(source).is_none()
        };
        let definitions =
            self.list_added_sites(file).filter(is_moved).filter_map(|site| self.added_definitions.get(&site.name));
        let resolve_site = |json: &String| {
            file.resolve_site(parse_site_json(json)?).map_err(|message| create_added_site_error(&message))
        };
        definitions.map(resolve_site).collect()
    }

    /// Fails if `file` leaves an added site without a source that supports it, or without the site that it requires.
    pub fn check_added_sites(&self, file: &Config) -> Result<(), ConfigError> {
        self.merge_sites(file, self.list_moved_sites(file)?).map(drop)
    }

    /// Like [`Self::with_site`], and also returns the changes to store.
    pub(crate) fn replace_site(
        &self,
        name: &str,
        json: &str,
        now: Timestamp,
    ) -> Result<(Self, SiteChanges), ConfigError> {
        let mut next = self.clone();
        next.set_added_site(name, json)?;
        if self.file_sites.get(name).is_none() {
            next.sites.check_requirements_after_change(name).map_err(ConfigError::new)?;
        }
        let replacements = std::iter::once((name, next.sites.get(name)));
        let changes = self.list_site_changes(replacements, |name| self.added_definitions.get(name).cloned(), now);
        next.apply_changes(&changes, now)?;
        Ok((next, changes))
    }

    /// An empty `json` removes the site. A site of the same name in the file takes precedence.
    pub(crate) fn set_added_site(&mut self, name: &str, json: &str) -> Result<(), ConfigError> {
        if self.file_sites.get(name).is_some() {
            return Ok(());
        }
        self.added_definitions.remove_mut(name);
        if json.is_empty() {
            self.config.sites.remove(name);
            return Ok(());
        }
        let site = parse_stored_site(json, &self.sources)?;
        if site.previews || !site.repo.get_source().is_github() || site.get_confirmation().get_timeout().is_some() {
            self.added_definitions.insert_mut(name.to_owned(), json.to_owned());
        }
        self.config.sites.insert(site);
        Ok(())
    }

    pub(crate) fn set_site_state(&mut self, site: &str, state: SiteState) -> Result<(), ConfigError> {
        if state == SiteState::default() {
            self.site_states.remove_mut(site);
            return Ok(());
        }
        self.last_removal_at = self.last_removal_at.max(state.removed_at);
        let former_sites =
            state.definitions.iter().map(|json| parse_stored_site(json, &self.sources)).collect::<Result<_, _>>()?;
        self.site_states.insert_mut(site.to_owned(), Arc::new(ParsedSiteState { state, former_sites }));
        Ok(())
    }

    fn get_site_state(&self, site: &str) -> Option<&SiteState> {
        self.site_states.get(site).map(|parsed| &parsed.state)
    }

    fn apply_changes(&mut self, changes: &SiteChanges, now: Timestamp) -> Result<(), ConfigError> {
        for (site, change) in changes {
            let mut state = self.get_site_state(site).cloned().unwrap_or_default();
            state.apply_change(change, now);
            self.set_site_state(site, state)?;
        }
        Ok(())
    }

    /// `replacements` has the new definition of each site, or `None` for a removal.
    /// `get_definition` returns a site's current definition as JSON.
    fn list_site_changes<'a>(
        &self,
        replacements: impl Iterator<Item = (&'a str, Option<&'a Site>)>,
        mut get_definition: impl FnMut(&str) -> Option<String>,
        now: Timestamp,
    ) -> SiteChanges {
        let mut changes = SiteChanges::new();
        let mut added_patterns = Vec::new();
        for (name, new) in replacements {
            let Some(old) = self.sites.get(name) else {
                added_patterns.extend(new.filter(|site| site.repo.is_pattern()));
                continue;
            };
            if new == Some(old) {
                continue;
            }
            let is_same_source = |new: &Site| new.repo.get_source() == old.repo.get_source();
            let is_new_pattern = |new: &Site| new.repo.is_pattern() && old.repo.is_pattern() && is_same_source(new);
            let is_moved = |new: &Site| new.repo != old.repo && !is_new_pattern(new);
            let is_removal = new.is_none_or(is_moved);
            let had_previews = old.previews && !new.is_some_and(|new| new.previews && new.repo == old.repo);
            let may_be_building = is_removal && old.get_confirmation().get_timeout().is_some();
            let change = SiteChange {
                removed_repo: is_removal.then(|| old.repo.to_string()),
                had_previews,
                definition: if had_previews || may_be_building { get_definition(name) } else { None },
                initial_fingerprint: (!self.has_fingerprints).then(|| Fingerprint::new(old)),
                inherited_pause: None,
            };
            if change != SiteChange::default() {
                changes.insert(name.to_owned(), change);
            }
        }
        if !added_patterns.is_empty() {
            self.inherit_pauses(&added_patterns, &mut changes, now);
        }
        changes
    }

    /// Gives each added site the pause of a recently removed site with the same pattern.
    fn inherit_pauses(&self, added_patterns: &[&Site], changes: &mut SiteChanges, now: Timestamp) {
        let get_former_pause = |(name, parsed): (&String, &Arc<ParsedSiteState>)| match changes.get(name) {
            Some(change) => change.removed_repo.clone().zip(parsed.state.pause.clone()),
            None => self.get_recent_removal(name, now).and(parsed.state.former_pause.clone()),
        };
        let former_pauses = self.site_states.iter().filter_map(get_former_pause);
        let pauses_by_pattern: BTreeMap<_, _> = former_pauses.filter(|(_, pause)| !pause.is_expired(now)).collect();
        for site in added_patterns {
            if let Some(pause) = pauses_by_pattern.get(site.repo.as_str()) {
                let change = SiteChange { inherited_pause: Some(pause.clone()), ..SiteChange::default() };
                changes.insert(site.name.clone(), change);
            }
        }
    }
}

fn create_added_site_error(message: &str) -> ConfigError {
    ConfigError::new(format!("{message}. The site was added through the API: remove or replace it first"))
}

/// A stored site must load even if its source is gone. Its `repo` then belongs to no source.
fn parse_stored_site(json: &str, sources: &Sources) -> Result<Site, ConfigError> {
    let mut site = parse_site_json(json)?;
    site.resolve_repo(sources).ok();
    Ok(site)
}

pub(crate) fn parse_site_json(json: &str) -> Result<Site, ConfigError> {
    serde_json::from_str(json).map_err(|error| ConfigError::new(error.to_string()))
}
