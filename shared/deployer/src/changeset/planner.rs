//! Computes a site's changeset from diffs, listings and the ledger.

use std::collections::BTreeSet;
use std::time::Duration;

use headsync_config::Site;
use headsync_config_store::ActiveConfig;
use headsync_model::{CLOSED_PREVIEW_RETENTION, EntityAction, Key, KeyRange, RepoId, RolloutId, Sha, boxed_future};
use headsync_storage::{Blob, Error, RecordStore};

use super::backlog::Backlog;
use super::diff_reader::DiffReader;
use super::error::PlanError;
use super::ledger::{Ledger, LedgerWriter};
use super::plan_builder::{PlanBuilder, SyncScope};
use super::request::{Changeset, ChangesetRequest, PlanOutcome};
use super::sync_plan::SyncPlan;
use super::tree_walk::{DiffQuery, TreeWalk};
use crate::repository::RepoClients;

/// A sync's progress has to fit in its rollout's record.
const MAX_STEPS: usize = 250_000;
const OVERSIZE_RETRY_DELAY: Duration = Duration::from_mins(10);

/// A ledger is pruned explicitly, and has to outlast any idle period of its site.
const LEDGER_RETENTION: Duration = Duration::from_hours(10 * 366 * 24);

/// A preview whose dead letter outlasts its plan gets a full sync.
const PREVIEW_LEDGER_RETENTION: Duration = CLOSED_PREVIEW_RETENTION;
const SHADOW_PLAN_RETENTION: Duration = Duration::from_hours(24);

#[derive(Clone)]
pub struct ChangesetPlanner {
    records: RecordStore,
    diffs: DiffReader,
}

impl ChangesetPlanner {
    pub fn new(records: RecordStore, clients: RepoClients) -> Self {
        Self { diffs: DiffReader { records: records.clone(), clients }, records }
    }

    /// Computes the changeset, and stores the plan and the ledger revision that a sync needs.
    pub async fn prepare_deploy(
        &self,
        config: &ActiveConfig,
        site: &Site,
        id: &RolloutId,
        request: &ChangesetRequest,
    ) -> Result<PlanOutcome, PlanError> {
        let Changeset { files, fallback_reason, plan, is_complete } =
            self.compute_changeset(config, site, id.repo, request).await?;
        let is_empty =
            if site.entities.is_empty() { files.as_ref().is_some_and(Vec::is_empty) } else { plan.steps.is_empty() };
        if site.entities.is_empty() || config.shadow {
            // No entity is sent, so the ledger does not change.
            if is_empty {
                return Ok(PlanOutcome::Unchanged { ledger: None });
            }
            let mut backlog = None;
            if !site.entities.is_empty() {
                backlog =
                    Some(Backlog::new(self.store_plan(id, &plan, SHADOW_PLAN_RETENTION).await?, plan.steps.len()));
            }
            return Ok(PlanOutcome::Changed { backlog, fallback_reason, ledger: None });
        }

        let is_preview = id.pull_request.is_some();
        let retention = if is_preview { PREVIEW_LEDGER_RETENTION } else { LEDGER_RETENTION };
        let writer = LedgerWriter { records: &self.records, site, range: KeyRange::for_ledger(id), retention };
        let mut tip = request.ledger.clone();
        // An adopted site has the entities of its base, although headsync never sent them.
        if let Some(base) = request.base.as_ref().filter(|base| **base != request.head)
            && tip.as_ref().is_none_or(|tip| !tip.has_snapshot)
            && files.is_some()
            && !is_preview
            && let Some(entities) = self.list_entities(config, site, id.repo, base).await?
        {
            let snapshot = self.store_plan(id, &entities, retention).await?;
            tip = Some(writer.append_revision(tip.as_ref(), base, None, Some(snapshot)).await?);
        }

        let blob = self.store_plan(id, &plan, retention).await?;
        let changes = (!is_empty).then(|| blob.clone());
        let snapshot = is_complete.then(|| blob.clone());
        let ledger = Some(writer.append_revision(tip.as_ref(), &request.head, changes, snapshot).await?);
        if is_empty {
            return Ok(PlanOutcome::Unchanged { ledger });
        }
        Ok(PlanOutcome::Changed { backlog: Some(Backlog::new(blob, plan.steps.len())), fallback_reason, ledger })
    }

    /// Writes only the shared diffs, so it also serves `headsync plan`.
    #[boxed_future]
    pub async fn compute_changeset(
        &self,
        config: &ActiveConfig,
        site: &Site,
        repo: RepoId,
        request: &ChangesetRequest,
    ) -> Result<Changeset, PlanError> {
        if let Some(plan) = self.plan_rollback(site, request).await? {
            return Ok(Changeset { plan, is_complete: request.is_full, ..Changeset::default() });
        }
        let mut changeset = self.list_changed_files(config, site, repo, request).await?;
        if site.entities.is_empty() {
            return Ok(changeset);
        }

        let mut builder = PlanBuilder::new(site);
        let mut is_full = request.is_full || changeset.files.is_none();
        builder.add_changes(changeset.files.as_deref().unwrap_or_default());
        if let Some(backlog) = &request.backlog {
            match backlog.plan.get(&self.records).await? {
                Some(plan) => {
                    // An entity that the new rules do not select is in no listing, but has not been removed.
                    let is_carried =
                        |step: &usize| !request.has_new_rules || plan.steps[*step].action == EntityAction::Delete;
                    let steps = backlog.list_incomplete_steps().filter(is_carried);
                    if is_full {
                        builder.add_uncertain_steps(&plan, steps);
                    } else {
                        builder.carry_steps(&plan, steps);
                    }
                }
                None => is_full = true,
            }
        }
        if let Some(tip) = &request.ledger
            && changeset.files.is_none()
        {
            // Without a diff, only the ledger shows which entities may have been removed.
            builder.add_uncertain_entities(&Ledger::load(&self.records, site, tip).await?.get_sent_entities().await?);
        }

        let roots = if is_full { builder.list_all_roots() } else { builder.list_uncertain_roots() };
        if !roots.is_empty() {
            let listing = self
                .diffs
                .read_diff(config, repo, &DiffQuery { base: None, head: request.head.clone(), roots })
                .await?;
            if let Some(reason) = listing.abort_reason {
                return Err(self.build_oversize_error(reason.describe()));
            }
            builder.add_existing_files(&listing.changes, SyncScope::from_is_full(is_full));
        }
        changeset.plan = builder.build();
        changeset.is_complete = is_full;
        let step_count = changeset.plan.steps.len();
        if step_count > MAX_STEPS {
            return Err(self.build_oversize_error(format!(
                "{step_count} entities have changed, and the limit for one sync is {MAX_STEPS}"
            )));
        }
        Ok(changeset)
    }

    /// Returns a changeset with an empty plan.
    async fn list_changed_files(
        &self,
        config: &ActiveConfig,
        site: &Site,
        repo: RepoId,
        request: &ChangesetRequest,
    ) -> Result<Changeset, PlanError> {
        let Some(base) = &request.base else { return Ok(Changeset::default()) };
        let mut walk = TreeWalk::default();
        if *base != request.head {
            let query = DiffQuery {
                base: Some(base.clone()),
                head: request.head.clone(),
                roots: BTreeSet::from([String::new()]),
            };
            walk = self.diffs.read_diff(config, repo, &query).await?;
        }
        if let Some(reason) = walk.abort_reason {
            let fallback_reason =
                format!("{}, so everything since {} counts as changed", reason.describe(), base.as_short_str());
            return Ok(Changeset { fallback_reason: Some(fallback_reason), ..Changeset::default() });
        }
        walk.changes.retain(|change| site.paths.selects_path(&change.get_path().split('/').collect::<Vec<_>>()));
        Ok(Changeset { files: Some(walk.changes), ..Changeset::default() })
    }

    /// Returns `None` unless `request` is a rollback that can be planned from the ledger alone.
    async fn plan_rollback(&self, site: &Site, request: &ChangesetRequest) -> Result<Option<SyncPlan>, Error> {
        let ChangesetRequest { is_rollback: true, ledger: Some(tip), .. } = request else { return Ok(None) };
        let mut builder = PlanBuilder::new(site);
        if let Some(backlog) = &request.backlog {
            let Some(plan) = backlog.plan.get(&self.records).await? else { return Ok(None) };
            builder.add_uncertain_steps(&plan, backlog.list_incomplete_steps());
        }
        let ledger = Ledger::load(&self.records, site, tip).await?;
        let is_planned =
            ledger.plan_rollback(&mut builder, &request.head, SyncScope::from_is_full(request.is_full)).await?;
        Ok(is_planned.then(|| builder.build()))
    }

    /// All entities of `commit`, as upserts. Returns `None` if the source fails to list them.
    async fn list_entities(
        &self,
        config: &ActiveConfig,
        site: &Site,
        repo: RepoId,
        commit: &Sha,
    ) -> Result<Option<SyncPlan>, PlanError> {
        let mut builder = PlanBuilder::new(site);
        let query = DiffQuery { base: None, head: commit.clone(), roots: builder.list_all_roots() };
        match self.diffs.read_diff(config, repo, &query).await {
            Ok(listing) if listing.abort_reason.is_none() => {
                builder.add_existing_files(&listing.changes, SyncScope::All)
            }
            Ok(_) | Err(PlanError::Pending { last_error: Some(_), .. }) => return Ok(None),
            Err(error) => return Err(error),
        }
        Ok(Some(builder.build()))
    }

    async fn store_plan(&self, id: &RolloutId, plan: &SyncPlan, retention: Duration) -> Result<Blob<SyncPlan>, Error> {
        Blob::put_with_owner(&self.records, plan, self.records.now() + retention, Some(&Key::for_rollout(id))).await
    }

    fn build_oversize_error(&self, cause: String) -> PlanError {
        PlanError::Pending { retry_at: self.records.now() + OVERSIZE_RETRY_DELAY, last_error: Some(cause) }
    }
}
