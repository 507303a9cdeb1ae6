//! All sources of a configuration.

use std::collections::BTreeMap;
use std::sync::Arc;

use headsync_model::SourceId;

use crate::source::SourceConfig;

#[derive(Clone, Debug, Default)]
pub struct Sources(BTreeMap<SourceId, Arc<SourceConfig>>);

impl Sources {
    pub fn get(&self, id: SourceId) -> Option<&Arc<SourceConfig>> {
        self.0.get(&id)
    }

    pub fn find_by_name(&self, name: &str) -> Option<&Arc<SourceConfig>> {
        self.iter().find(|source| source.name == name)
    }

    /// The source of the repo or the installation with the stored `id`.
    pub fn find_by_scoped_id(&self, id: u64) -> Option<&Arc<SourceConfig>> {
        self.get(SourceId::from_scoped_id(id))
    }

    /// How a message refers to the source `id`, which may have been removed.
    pub fn get_label(&self, id: SourceId) -> Arc<str> {
        self.get(id).map_or_else(|| "the source".into(), |source| source.get_label())
    }

    /// Sorted by id, so GitHub is first.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<SourceConfig>> {
        self.0.values()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn insert(&mut self, source: SourceConfig) -> Result<(), String> {
        if self.find_by_name(&source.name).is_some() {
            return Err(format!("two sources are named `{}`", source.name));
        }
        if let Some(other) = self.get(source.id) {
            return Err(format!(
                "the sources `{}` and `{}` hash to the same id: rename the one that is new",
                other.name, source.name
            ));
        }
        self.0.insert(source.id, Arc::new(source));
        Ok(())
    }
}
