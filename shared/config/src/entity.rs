//! A site's `[[site.entity]]` tables: which files make up which entity, and in what order they sync.

use serde::Deserialize;

use crate::glob::Glob;

const MAX_PATTERN_COUNT: usize = 100;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EntityRule {
    pub kind: String,
    pub paths: Vec<Glob>,
    #[serde(default)]
    pub after: Vec<String>,
}

/// Topologically sorted: each kind follows all kinds in its `after`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Vec<EntityRule>")]
pub struct EntityRules(Vec<EntityRule>);

impl EntityRules {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &EntityRule> {
        self.0.iter()
    }
}

impl TryFrom<Vec<EntityRule>> for EntityRules {
    type Error = String;

    fn try_from(mut rules: Vec<EntityRule>) -> Result<Self, String> {
        if rules.iter().map(|rule| rule.paths.len().max(1)).sum::<usize>() > MAX_PATTERN_COUNT {
            return Err(format!("a site's entities can have at most {MAX_PATTERN_COUNT} patterns in total"));
        }
        let count_rules = |kind: &str| rules.iter().filter(|rule| rule.kind == kind).count();
        for EntityRule { kind, paths, after } in &rules {
            if count_rules(kind) > 1 {
                return Err(format!("two entities have the kind `{kind}`; list all of its `paths` in one entity"));
            } else if paths.is_empty() {
                return Err(format!("the entity `{kind}` has no `paths`"));
            } else if let Some(unknown_kind) = after.iter().find(|other| count_rules(other) == 0) {
                return Err(format!(
                    "unknown kind `{unknown_kind}` in an entity's \"after\", expected one of {}",
                    format_kinds(&rules)
                ));
            }
        }
        let mut sorted_rules: Vec<EntityRule> = Vec::new();
        while !rules.is_empty() {
            let is_ready = |rule: &EntityRule| {
                rule.after.iter().all(|kind| sorted_rules.iter().any(|sorted_rule| sorted_rule.kind == *kind))
            };
            let Some(ready_index) = rules.iter().position(is_ready) else {
                return Err(format!("`after` forms a cycle among {}", format_kinds(&rules)));
            };
            sorted_rules.push(rules.remove(ready_index));
        }
        Ok(Self(sorted_rules))
    }
}

fn format_kinds(rules: &[EntityRule]) -> String {
    rules.iter().map(|rule| format!("`{}`", rule.kind)).collect::<Vec<_>>().join(", ")
}
