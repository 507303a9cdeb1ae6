//! Reads the running configuration and the definitions of its sites.

use std::sync::Arc;

use futures::future::try_join_all;
use headsync_config::Site;
use headsync_config_store::{ActiveConfig, ConfigStore, compute_site_etag};
use headsync_model::{Key, boxed_future};
use headsync_storage::Error;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::redaction::redact_definition;
use crate::access::{Principal, Role};
use crate::page::Page;
use crate::page_budget::PageBudget;

/// Each added site on a page costs one read.
const SITES_PER_PAGE: usize = 100;

/// JSON and then Lambda escape the text, which in the worst case makes it seven times as long.
const CONFIG_PAGE_BYTES: usize = 512 << 10;

/// Where a site is defined.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SiteOrigin {
    File,
    Api,
}

/// A site of the running configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ConfiguredSite {
    pub name: String,
    pub origin: SiteOrigin,
    /// The value for `If-Match`, including its quotes.
    pub etag: String,
    /// The keys of the site as they were given. It has references to secrets, and never their values. Below
    /// the role `admin`, inline text that may hold a credential is replaced with `***`.
    #[schema(value_type = Object)]
    pub definition: Value,
}

/// One page of the applied files. Concatenate `text`, and `rules`, over all pages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ConfigPage {
    pub config_version: u64,
    /// The value for `If-Match`, including its quotes. Adding a site through the API does not change it.
    pub etag: String,
    /// The next part of the configuration file.
    pub text: String,
    /// The next part of the rules file. Null if there is no such file.
    pub rules: Option<String>,
    /// The value to pass as `after` to get the next page. Null on the last page.
    pub next: Option<String>,
}

pub struct ConfigQueries {
    pub(crate) config_store: Arc<ConfigStore>,
}

impl ConfigQueries {
    #[boxed_future]
    pub async fn get_definition(&self, principal: &Principal, name: &str) -> Result<ConfiguredSite, Error> {
        let config = self.config_store.get_current().await?;
        let site = match config.sites.get(name) {
            Some(site) => self.load_site(&config, site, principal.role).await?,
            None => None,
        };
        site.ok_or_else(|| Error::NotFound(format!("no site is named {name:?}")))
    }

    /// Sorted by name. A site is listed only if all of its repos are in the principal's scope.
    #[boxed_future]
    pub async fn list_definitions(
        &self,
        principal: &Principal,
        after: Option<&str>,
    ) -> Result<Page<ConfiguredSite>, Error> {
        if !after.is_none_or(Key::is_valid_part) {
            return Err(create_cursor_error());
        }
        let config = self.config_store.get_current().await?;
        let is_listed =
            |site: &&Site| site.name.as_str() > after.unwrap_or_default() && principal.scope.contains_site(site);
        let sites: Vec<_> = config.sites.iter().filter(is_listed).take(SITES_PER_PAGE + 1).collect();
        let reads: Vec<_> =
            sites.iter().take(SITES_PER_PAGE).map(|site| self.load_site(&config, site, principal.role)).collect();
        let mut loaded = try_join_all(reads).await?;

        let mut budget = PageBudget::default();
        let row_count = loaded.iter().take_while(|site| budget.try_add(site)).count();
        loaded.truncate(row_count);
        let next = (row_count < sites.len()).then(|| sites[row_count - 1].name.clone());
        Ok(Page { items: loaded.into_iter().flatten().collect(), next })
    }

    #[boxed_future]
    pub async fn get_config(&self, after: Option<&str>) -> Result<ConfigPage, Error> {
        let config = self.config_store.get_current().await?;
        let etag = config.get_file_etag().ok_or_else(|| Error::NotFound("no configuration has been applied".into()))?;
        let file_id = etag.trim_matches('"');
        let offset = after.map_or(Ok(0), |after| parse_offset(after, file_id))?;

        // The offset counts the bytes of the file, and then those of the rules.
        let files = config.get_files();
        let rules = files.rules.as_deref().unwrap_or_default();
        let remaining_text = files.text.get(offset.min(files.text.len())..).ok_or_else(create_cursor_error)?;
        let remaining_rules = rules.get(offset.saturating_sub(files.text.len())..).ok_or_else(create_cursor_error)?;
        let text = take_prefix(remaining_text, CONFIG_PAGE_BYTES);
        let rules_part = take_prefix(remaining_rules, CONFIG_PAGE_BYTES.saturating_sub(remaining_text.len()));
        let end_offset = offset + text.len() + rules_part.len();
        Ok(ConfigPage {
            config_version: config.version,
            text: text.to_owned(),
            rules: files.rules.as_ref().map(|_| rules_part.to_owned()),
            next: (end_offset < files.text.len() + rules.len()).then(|| format!("{file_id}-{end_offset}")),
            etag,
        })
    }

    /// `None` if the site has been removed since `config` was read.
    async fn load_site(&self, config: &ActiveConfig, site: &Site, role: Role) -> Result<Option<ConfiguredSite>, Error> {
        let json = self.config_store.load_site_definition(config, &site.name).await?;
        let origin = if config.file_sites.get(&site.name).is_some() { SiteOrigin::File } else { SiteOrigin::Api };
        let mut definition = serde_json::from_str(&json).unwrap_or_default();
        if role < Role::Admin {
            redact_definition(&mut definition);
        }
        Ok(compute_site_etag(&json).map(|etag| ConfiguredSite { name: site.name.clone(), origin, etag, definition }))
    }
}

fn take_prefix(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

fn parse_offset(after: &str, file_id: &str) -> Result<usize, Error> {
    let (cursor_file_id, offset) = after.split_once('-').ok_or_else(create_cursor_error)?;
    let offset = offset.parse().map_err(|_| create_cursor_error())?;
    if cursor_file_id != file_id {
        return Err(Error::InvalidState("`after` belongs to a replaced configuration: start at the first page".into()));
    }
    Ok(offset)
}

fn create_cursor_error() -> Error {
    Error::InvalidRequest("`after` is not a cursor from this API".into())
}
