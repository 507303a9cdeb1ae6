//! Maps changed files to entities, and orders them into a [`SyncPlan`].

use std::collections::{BTreeMap, BTreeSet, HashMap};

use headsync_config::{Glob, Site};
use headsync_model::EntityAction;
use headsync_source::Change;

use super::sync_plan::{EntityId, EntitySchema, SyncPlan, SyncStep};

pub(super) struct PlanBuilder<'a> {
    site: &'a Site,
    /// Parents before children.
    schemas: Vec<EntitySchema>,
    /// The patterns of each entity rule.
    patterns: Vec<Vec<Pattern<'a>>>,
    /// `None` marks an uncertain entity: some of its files were removed, and possibly all.
    actions: BTreeMap<EntityId, Option<EntityAction>>,
}

struct Pattern<'a> {
    glob: &'a Glob,
    schema_index: usize,
    /// For each key of the schema, its index among the glob's captures.
    capture_indexes: Vec<usize>,
}

/// Which of the entities that exist a sync sends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SyncScope {
    Changed,
    All,
}

impl SyncScope {
    pub fn from_is_full(is_full: bool) -> Self {
        if is_full { Self::All } else { Self::Changed }
    }
}

impl<'a> PlanBuilder<'a> {
    pub fn new(site: &'a Site) -> Self {
        let mut schemas = Vec::new();
        let mut build_pattern = |kind: &str, glob: &'a Glob| {
            let indexes_by_key: BTreeMap<_, _> = glob.capture_names.iter().cloned().zip(0..).collect();
            let (keys, capture_indexes) = indexes_by_key.into_iter().unzip();
            let schema = EntitySchema { kind: kind.to_owned(), keys };
            let schema_index = schemas.iter().position(|known| *known == schema).unwrap_or(schemas.len());
            if schema_index == schemas.len() {
                schemas.push(schema);
            }
            Pattern { glob, schema_index, capture_indexes }
        };
        let patterns = site
            .entities
            .iter()
            .map(|rule| rule.paths.iter().map(|glob| build_pattern(&rule.kind, glob)).collect())
            .collect();
        Self { site, schemas, patterns, actions: BTreeMap::new() }
    }

    pub fn add_changes(&mut self, changes: &[Change]) {
        for change in changes {
            for id in self.match_entities(change.get_path()) {
                let action = self.actions.entry(id).or_default();
                if matches!(change, Change::Written(_)) {
                    action.get_or_insert(EntityAction::Upsert);
                }
            }
        }
    }

    /// Carries over steps of an earlier `plan`, except for entities that have changed again.
    pub fn carry_steps(&mut self, plan: &SyncPlan, step_indexes: impl Iterator<Item = usize>) {
        self.add_steps(plan, step_indexes, Some);
    }

    /// The entities of these steps are deleted, unless a listing shows that they exist.
    pub fn add_uncertain_steps(&mut self, plan: &SyncPlan, step_indexes: impl Iterator<Item = usize>) {
        self.add_steps(plan, step_indexes, |_| None);
    }

    pub fn add_uncertain_entities(&mut self, plan: &SyncPlan) {
        self.add_uncertain_steps(plan, 0..plan.steps.len());
    }

    /// `files` must contain every remaining file of the uncertain entities.
    pub fn add_existing_files(&mut self, files: &[Change], scope: SyncScope) {
        for file in files {
            for id in self.match_entities(file.get_path()) {
                self.add_existing_entity(id, scope);
            }
        }
    }

    /// Like [`Self::add_existing_files`], with the existing entities given as a plan.
    pub fn add_existing_entities(&mut self, entities: &SyncPlan, scope: SyncScope) {
        for step in &entities.steps {
            if let Some(id) = self.translate_id(entities, step) {
                self.add_existing_entity(id, scope);
            }
        }
    }

    /// Leaves an upsert for each entity that exists after `plan` has run.
    pub fn replay_plan(&mut self, plan: &SyncPlan) {
        for step in &plan.steps {
            let Some(id) = self.translate_id(plan, step) else { continue };
            match step.action {
                EntityAction::Upsert => self.actions.insert(id, Some(EntityAction::Upsert)),
                EntityAction::Delete => self.actions.remove(&id),
            };
        }
    }

    /// The paths that contain the files of every entity.
    pub fn list_all_roots(&self) -> BTreeSet<String> {
        self.patterns.iter().flatten().map(|pattern| pattern.glob.get_common_prefix(&[])).collect()
    }

    /// The paths that would contain any remaining files of the uncertain entities.
    pub fn list_uncertain_roots(&self) -> BTreeSet<String> {
        let mut roots = BTreeSet::new();
        for ((schema_index, values), _) in self.actions.iter().filter(|(_, action)| action.is_none()) {
            for pattern in self.patterns.iter().flatten().filter(|pattern| pattern.schema_index == *schema_index) {
                let captures: BTreeMap<_, _> = pattern.capture_indexes.iter().zip(values.split('/')).collect();
                roots.insert(pattern.glob.get_common_prefix(&captures.into_values().collect::<Vec<_>>()));
            }
        }
        roots
    }

    /// An entity that is still uncertain is deleted.
    pub fn build(self) -> SyncPlan {
        let parent_schemas: Vec<_> = self.schemas.iter().map(|schema| self.list_parent_schemas(schema)).collect();
        let build_step = |(id, action): (EntityId, Option<EntityAction>)| SyncStep {
            id,
            action: action.unwrap_or(EntityAction::Delete),
            dependencies: Vec::new(),
        };
        let (mut steps, deletes): (Vec<_>, Vec<_>) =
            self.actions.into_iter().map(build_step).partition(|step| step.action == EntityAction::Upsert);
        steps.extend(deletes.into_iter().rev());

        let indexes_by_id: HashMap<_, _> = steps.iter().enumerate().map(|(index, step)| (&step.id, index)).collect();
        let mut edges = Vec::new();
        for (child_index, SyncStep { id: (schema_index, values), .. }) in steps.iter().enumerate() {
            let values: Vec<_> = values.split('/').collect();
            for (parent_schema, key_indexes) in &parent_schemas[*schema_index] {
                if let Some(&parent_index) = indexes_by_id.get(&(*parent_schema, join_values(&values, key_indexes))) {
                    edges.push((child_index.min(parent_index), child_index.max(parent_index)));
                }
            }
        }
        for (earlier_index, later_index) in edges {
            steps[later_index].dependencies.push(earlier_index);
        }
        SyncPlan { schemas: self.schemas, steps }
    }

    /// A file belongs to one entity of each rule that matches it.
    fn match_entities(&self, path: &str) -> Vec<EntityId> {
        let segments: Vec<_> = path.split('/').collect();
        if !self.site.paths.selects_path(&segments) {
            return Vec::new();
        }
        let match_pattern = |pattern: &Pattern| {
            let captures = pattern.glob.match_captures(&segments)?;
            Some((pattern.schema_index, join_values(&captures, &pattern.capture_indexes)))
        };
        self.patterns.iter().filter_map(|patterns| patterns.iter().find_map(match_pattern)).collect()
    }

    fn add_steps(
        &mut self,
        plan: &SyncPlan,
        step_indexes: impl Iterator<Item = usize>,
        map_action: fn(EntityAction) -> Option<EntityAction>,
    ) {
        for step in step_indexes.map(|index| &plan.steps[index]) {
            if let Some(id) = self.translate_id(plan, step) {
                self.actions.entry(id).or_insert(map_action(step.action));
            }
        }
    }

    fn add_existing_entity(&mut self, id: EntityId, scope: SyncScope) {
        if scope == SyncScope::All || self.actions.contains_key(&id) {
            self.actions.insert(id, Some(EntityAction::Upsert));
        }
    }

    /// The id that another plan's `step` has in this builder, if the site still has its schema.
    fn translate_id(&self, plan: &SyncPlan, step: &SyncStep) -> Option<EntityId> {
        let (schema_index, values) = &step.id;
        Some((self.schemas.iter().position(|schema| *schema == plan.schemas[*schema_index])?, values.clone()))
    }

    /// The schemas of the `after` kinds of `child` whose keys it also has, each with the indexes of those keys.
    fn list_parent_schemas(&self, child: &EntitySchema) -> Vec<(usize, Vec<usize>)> {
        let rules = self.site.entities.iter().filter(|rule| rule.kind == child.kind);
        let parent_kinds: Vec<_> = rules.flat_map(|rule| &rule.after).collect();
        let find_key_indexes = |parent: &EntitySchema| {
            parent
                .keys
                .iter()
                .map(|key| child.keys.iter().position(|child_key| child_key == key))
                .collect::<Option<_>>()
        };
        let parents = self.schemas.iter().enumerate().filter(|(_, schema)| parent_kinds.contains(&&schema.kind));
        parents.filter_map(|(index, schema)| Some((index, find_key_indexes(schema)?))).collect()
    }
}

fn join_values(values: &[&str], indexes: &[usize]) -> String {
    indexes.iter().map(|index| values[*index]).collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns each step as "ENTITY ACTION DEPENDENCIES".
    fn plan_changes(changes: &[Change], remaining_files: &[&str]) -> Vec<String> {
        let site = Site::parse(
            "name = 'a'\nrepo = 'a/a'\ntarget.kind = 'eventbridge'\nentity = [
                { kind = 'book', paths = ['{book}/book.md'] },
                { kind = 'page', paths = ['{book}/{page}/*.txt'], after = ['book'] },
            ]",
        )
        .unwrap();
        let remaining_files: Vec<_> = remaining_files.iter().map(|path| Change::Written((*path).into())).collect();
        let mut builder = PlanBuilder::new(&site);
        builder.add_changes(changes);
        builder.add_existing_files(&remaining_files, SyncScope::Changed);
        let plan = builder.build();
        let describe_step = |(index, step): (usize, &SyncStep)| {
            format!("{} {} {:?}", plan.get_entity(index), step.action, step.dependencies)
        };
        plan.steps.iter().enumerate().map(describe_step).collect()
    }

    #[test]
    fn parents_are_upserted_first_and_deleted_last() {
        let paths = ["x/1/a.txt", "x/book.md"].map(String::from);
        let upserts = plan_changes(&paths.clone().map(Change::Written), &[]);
        assert_eq!(upserts, ["book book=x upsert []", "page book=x page=1 upsert [0]"]);
        let deletes = plan_changes(&paths.map(Change::Removed), &[]);
        assert_eq!(deletes, ["page book=x page=1 delete []", "book book=x delete [0]"]);
    }

    #[test]
    fn entity_with_a_remaining_file_is_upserted() {
        let steps = plan_changes(&[Change::Removed("x/1/a.txt".into())], &["x/1/b.txt", "x/2/a.txt"]);
        assert_eq!(steps, ["page book=x page=1 upsert []"]);
    }
}
