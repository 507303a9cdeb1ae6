//! Selects the adapter for a kind of source.

use std::collections::BTreeMap;
use std::sync::Arc;

use headsync_config::SourceKind;

use crate::scoped::ScopedSource;
use crate::source::Source;

/// One adapter serves every source of its kind.
#[derive(Clone, Default)]
pub struct SourceRegistry(BTreeMap<SourceKind, Arc<dyn Source>>);

impl SourceRegistry {
    pub fn with_adapter(mut self, kind: SourceKind, adapter: Arc<dyn Source>) -> Self {
        self.0.insert(kind, adapter);
        self
    }

    pub fn get_adapter(&self, kind: SourceKind) -> Option<&dyn Source> {
        self.0.get(&kind).map(Arc::as_ref)
    }

    /// The same adapters, with scoped ids in their arguments and results.
    pub(crate) fn into_scoped(self) -> Self {
        let add_adapter =
            |registry: Self, (kind, adapter)| registry.with_adapter(kind, Arc::new(ScopedSource(adapter)));
        self.0.into_iter().fold(Self::default(), add_adapter)
    }
}
