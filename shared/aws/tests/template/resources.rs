//! Reads the resources of `template.yaml`, with its default parameters.

use std::collections::BTreeMap;

use serde_json::Value;
use yaml_serde::Value as Yaml;

pub const STACK_NAME: &str = "headsync";

/// Returns the properties of each resource of `resource_type`, by logical id.
pub fn list_resources(resource_type: &str) -> BTreeMap<String, Value> {
    let template: Yaml = yaml_serde::from_str(include_str!("../../../../template.yaml")).unwrap();
    let resources = template["Resources"].as_mapping().unwrap().iter();
    resources
        .filter(|(_, resource)| resource["Type"] == resource_type)
        .map(|(id, resource)| (id.as_str().unwrap().into(), resolve_value(&resource["Properties"], &template)))
        .collect()
}

/// A `Ref` to a resource becomes its logical id. A function other than `Ref` and `Sub` becomes null.
fn resolve_value(value: &Yaml, template: &Yaml) -> Value {
    match value {
        Yaml::Tagged(function) => match function.value.as_str() {
            Some(name) if function.tag == "Ref" => match &template["Parameters"][name]["Default"] {
                Yaml::Null => name.into(),
                default => resolve_value(default, template),
            },
            Some(text) if function.tag == "Sub" => text.replace("${AWS::StackName}", STACK_NAME).into(),
            _ => Value::Null,
        },
        Yaml::Sequence(items) => items.iter().map(|item| resolve_value(item, template)).collect(),
        Yaml::Mapping(fields) => {
            fields.iter().map(|(name, field)| (name.as_str().unwrap(), resolve_value(field, template))).collect()
        }
        scalar => serde_json::to_value(scalar).unwrap(),
    }
}
