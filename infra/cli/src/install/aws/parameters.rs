//! The parameters of `template.yaml`.

use std::collections::BTreeMap;

pub const ARCHITECTURE: &str = "Architecture";
pub const EXISTING_KEY: &str = "ExistingKeyArn";
pub const EXISTING_TABLE: &str = "ExistingTableName";
pub const MAX_ROUTE_WORKERS: &str = "MaxRouteWorkers";
pub const MAX_WORKERS: &str = "MaxWorkers";

pub type Parameters = BTreeMap<String, String>;

pub struct StackParameters<'a> {
    /// The values of `--set`.
    pub explicit: &'a Parameters,
    /// The values of the deployed stack. Empty if there is none.
    pub previous: &'a Parameters,
}

impl<'a> StackParameters<'a> {
    /// `None` if the template's default applies, or if the value is empty.
    pub fn get_value(&self, name: &str) -> Option<&'a str> {
        self.explicit.get(name).or(self.previous.get(name)).map(String::as_str).filter(|value| !value.is_empty())
    }
}

pub fn parse_assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
