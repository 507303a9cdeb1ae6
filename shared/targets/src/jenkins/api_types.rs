//! The fields of Jenkins's JSON API that the target reads.

use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct JobProperties {
    #[serde(default)]
    pub property: Vec<Property>,
}

#[derive(Deserialize)]
pub(super) struct Property {
    #[serde(default, rename = "parameterDefinitions")]
    pub definitions: Vec<NamedObject>,
}

#[derive(Deserialize)]
pub(super) struct JobBuilds {
    pub builds: Vec<Build>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Build {
    pub number: u64,
    pub queue_id: i64,
    /// In Unix milliseconds, by Jenkins's clock.
    pub timestamp: i64,
    pub building: bool,
    /// A failing build has a `result` while `building` is still true.
    pub result: Option<String>,
    pub url: Option<String>,
    #[serde(default)]
    pub actions: Vec<Option<Action>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct QueueItem {
    pub task: Option<NamedObject>,
    #[serde(default)]
    pub in_queue_since: i64,
    #[serde(default)]
    pub cancelled: bool,
    /// Set once the item has left the queue for an executor.
    pub executable: Option<Executable>,
    #[serde(default)]
    pub actions: Vec<Option<Action>>,
}

#[derive(Deserialize)]
pub(super) struct NamedObject {
    pub name: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Executable {
    pub number: Option<u64>,
}

#[derive(Deserialize)]
pub(super) struct Action {
    #[serde(default)]
    pub parameters: Vec<Parameter>,
}

#[derive(Deserialize)]
pub(super) struct Parameter {
    pub name: String,
    /// Null for a password parameter.
    #[serde(default)]
    pub value: serde_json::Value,
}
