//! The key conditions of the IAM statements in `template.yaml`.

use headsync_model::{Key, KeyRange};
use yaml_serde::Value;

/// Returns every IAM statement in `value` that allows a write to DynamoDB.
fn list_write_statements(value: &Value) -> Vec<&Value> {
    match value {
        Value::Sequence(items) => items.iter().flat_map(list_write_statements).collect(),
        Value::Mapping(fields) if fields.contains_key("Action") => {
            let actions = value["Action"].as_sequence().map_or(std::slice::from_ref(&value["Action"]), Vec::as_slice);
            let is_write = |action: &str| {
                action.strip_prefix("dynamodb:").is_some_and(|name| !["GetItem", "Query", "Scan"].contains(&name))
            };
            actions.iter().filter_map(Value::as_str).any(is_write).then_some(value).into_iter().collect()
        }
        Value::Mapping(fields) => fields.values().flat_map(list_write_statements).collect(),
        _ => Vec::new(),
    }
}

fn allows_partition(statement: &Value, partition: &str) -> bool {
    let is_match =
        |pattern: &str| pattern.strip_suffix('*').map_or(pattern == partition, |prefix| partition.starts_with(prefix));
    let evaluate_patterns = |operator: &str| {
        let patterns = statement["Condition"][operator]["dynamodb:LeadingKeys"].as_sequence()?;
        Some(patterns.iter().filter_map(Value::as_str).any(is_match))
    };
    evaluate_patterns("ForAllValues:StringLike") != Some(false)
        && evaluate_patterns("ForAllValues:StringNotLike") != Some(true)
}

#[test]
fn only_the_admin_function_can_write_configuration_credentials_and_audit_log() {
    let template: Value = yaml_serde::from_str(include_str!("../../../../../template.yaml")).unwrap();
    let list_writers = |partition: &str| {
        let can_write =
            |resource| list_write_statements(resource).iter().any(|statement| allows_partition(statement, partition));
        let resources = template["Resources"].as_mapping().unwrap().iter();
        resources.filter(|(_, resource)| can_write(resource)).filter_map(|(name, _)| name.as_str()).collect::<Vec<_>>()
    };
    let ranges = [
        KeyRange::for_tokens(),
        KeyRange::for_sessions(),
        KeyRange::for_audit_log(),
        KeyRange::for_secret_values(),
        KeyRange::for_config_snapshot(0),
    ];
    let keys = [Key::for_config_lock(None), Key::for_site_secrets("docs"), Key::for_purge("docs")];
    let partitions = ranges.iter().map(|range| &*range.partition).chain(keys.iter().map(|key| &*key.partition));
    for partition in partitions.chain(["config"]) {
        assert_eq!(list_writers(partition), ["AdminFunction"], "{partition}");
    }
    assert_eq!(list_writers(&Key::for_repo(1).partition), ["ReceiverFunction", "AdminFunction", "EnginePolicy"]);
}
