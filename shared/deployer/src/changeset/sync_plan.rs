//! The requests of one sync, and the dependencies between them.

use std::collections::BTreeMap;

use headsync_model::{Entity, EntityAction};
use serde::{Deserialize, Serialize};

/// Upserts come first, with parents before children. Deletes follow, with children before parents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SyncPlan {
    #[serde(rename = "shapes")]
    pub(super) schemas: Vec<EntitySchema>,
    pub steps: Vec<SyncStep>,
}

/// An entity kind, with one set of keys that its patterns capture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct EntitySchema {
    pub kind: String,
    /// Sorted by name.
    pub keys: Vec<String>,
}

/// A schema's index, and the values of its keys joined by slashes, which no path segment contains.
pub(super) type EntityId = (usize, String);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SyncStep {
    pub(super) id: EntityId,
    pub(super) action: EntityAction,
    /// The indexes of the earlier steps that have to complete first.
    #[serde(rename = "after", default, skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<usize>,
}

impl SyncPlan {
    pub fn get_entity(&self, step_index: usize) -> Entity {
        let SyncStep { id: (schema_index, values), action, .. } = &self.steps[step_index];
        let schema = &self.schemas[*schema_index];
        let keys: BTreeMap<_, _> = schema.keys.iter().cloned().zip(values.split('/').map(str::to_owned)).collect();
        Entity { kind: schema.kind.clone(), keys, action: *action }
    }
}
