//! Records which secrets a site has used, so that a purge can delete their values after the site is gone.

use std::collections::BTreeSet;

use headsync_config::{Secret, Site};
use headsync_config_store::ActiveConfig;
use headsync_model::{Key, StoreError};
use headsync_storage::{Error, Record, RecordStore};
use serde::{Deserialize, Serialize};

use super::host::Host;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct SecretReferences(BTreeSet<Secret>);

impl Record for SecretReferences {
    const IS_DERIVED: bool = true;
}

/// A host stores no value for a reference to AWS.
fn iter_storable_secrets(site: &Site) -> impl Iterator<Item = &Secret> {
    site.iter_secrets().map(|(_, secret)| secret).filter(|secret| !secret.is_on_aws())
}

pub(super) async fn save_secret_references(records: &RecordStore, site: &Site) -> Result<(), Error> {
    let add_secrets = |references: &mut SecretReferences, _| references.0.extend(iter_storable_secrets(site).cloned());
    records.load_and_update(Key::for_site_secrets(&site.name), add_secrets).await
}

/// Whether replacing `old_site` with `new_site` ends the use of a secret.
pub(super) fn drops_secret(old_site: &Site, new_site: Option<&Site>) -> bool {
    let is_kept = |secret| new_site.is_some_and(|site| iter_storable_secrets(site).any(|other| other == secret));
    !iter_storable_secrets(old_site).all(is_kept)
}

/// Deletes the values that the removed `site` has used, except those that anything else in `config` uses.
pub(crate) async fn delete_site_secrets(
    records: &RecordStore,
    host: &dyn Host,
    config: &ActiveConfig,
    site: &str,
) -> Result<(), Error> {
    let stored = records.load::<SecretReferences>(Key::for_site_secrets(site)).await?;
    let rule_variables = config.get_rule_variables();
    let mut in_use: BTreeSet<_> = config.collect_secrets().into_iter().map(|(_, secret)| secret).collect();
    in_use.extend(&rule_variables);
    // Another removed site may still need its secrets for a teardown.
    in_use.extend(config.iter_former_sites().filter(|other| other.name != site).flat_map(iter_storable_secrets));
    for secret in &stored.record.0 {
        if !in_use.contains(secret) {
            host.delete_secret(secret).await.map_err(StoreError::Unavailable)?;
        }
    }
    Ok(records.store.delete(&stored.key).await?)
}
