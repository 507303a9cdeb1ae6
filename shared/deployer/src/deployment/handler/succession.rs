//! Coordinates the rollouts of a site that was renamed, or moved to another repo.

use headsync_config::Site;
use headsync_config_store::ActiveConfig;
use headsync_model::{KeyRange, RolloutId};
use headsync_storage::{Error, Scheduled, Scheduler};

use crate::deployment::state::rollout::Rollout;
use crate::deployment::store::rollout_store::RolloutStore;
use crate::deployment::transitions::succession::{
    find_predecessor, inherit_state, may_share_target, redeploy_if_successor, stop_predecessor,
};
use crate::repository::RepositoryStore;

pub(super) struct SuccessionCoordinator<'a> {
    pub scheduler: &'a Scheduler,
    pub rollouts: &'a RolloutStore,
    pub config: &'a ActiveConfig,
}

impl SuccessionCoordinator<'_> {
    /// Inherits from the rollout that `stored` replaces, and unblocks `stored` once no earlier deploy is open.
    pub async fn check_predecessors(&self, stored: &mut Scheduled<Rollout>, site: &Site) -> Result<(), Error> {
        let config = self.config;
        let successor = &stored.record;
        let check = successor.succession.get_check();
        let mut siblings = self.list_siblings(successor.get_id()).await?;
        let mut has_open_request = false;
        for sibling in &mut siblings {
            if may_share_target(&sibling.record, successor) && sibling.record.get_current_site(config).is_none() {
                has_open_request |= self
                    .rollouts
                    .update_rollout(sibling, |rollout, now| stop_predecessor(rollout, config, now))
                    .await?;
            }
        }

        let should_inherit = !successor.is_preview() && check.is_some_and(|check| !check.has_inherited());
        let predecessor = if should_inherit { self.select_predecessor(&siblings, successor, site) } else { None };
        let finish_check = |rollout: &mut Rollout, now| {
            if rollout.succession.get_check() != check {
                return;
            }
            if let Some(predecessor) = predecessor {
                inherit_state(rollout, config, site, &predecessor.record, now);
            }
            if has_open_request {
                rollout.succession.repeat_check(now);
            } else {
                rollout.succession.end_check();
            }
        };
        self.rollouts.update_rollout(stored, finish_check).await?;
        let Some(mut predecessor) = predecessor.cloned() else { return Ok(()) };
        self.rollouts.update_rollout(&mut predecessor, |rollout, now| rollout.succession.mark_replaced(now)).await
    }

    /// After a late success of `predecessor`, whose site is no longer configured, its successors deploy again.
    pub async fn redeploy_successors(&self, predecessor: &Rollout) -> Result<(), Error> {
        for mut sibling in self.list_siblings(predecessor.get_id()).await? {
            let redeploy = |rollout: &mut Rollout, now| redeploy_if_successor(rollout, predecessor, self.config, now);
            self.rollouts.update_rollout(&mut sibling, redeploy).await?;
        }
        Ok(())
    }

    fn select_predecessor<'s>(
        &self,
        siblings: &'s [Scheduled<Rollout>],
        successor: &Rollout,
        site: &Site,
    ) -> Option<&'s Scheduled<Rollout>> {
        let candidates =
            siblings.iter().map(|sibling| &sibling.record).filter(|sibling| sibling.id.repo == successor.id.repo);
        let now = self.scheduler.records.now();
        let predecessor = find_predecessor(candidates, self.config, site, successor.get_git_ref(), now)?;
        siblings.iter().find(|sibling| sibling.record.id == predecessor.id)
    }

    /// The other rollouts of the same repo, and those of the same site on its current or previous repo.
    async fn list_siblings(&self, id: &RolloutId) -> Result<Vec<Scheduled<Rollout>>, Error> {
        let mut siblings = self.rollouts.list_readable_rollouts(&KeyRange::for_repo_rollouts(id.repo)).await?;
        let binding = RepositoryStore::new(self.scheduler.clone()).load_binding(&id.site).await?;
        for repo in [binding.repo, binding.previous_repo].into_iter().flatten().filter(|repo| *repo != id.repo) {
            siblings.push(self.scheduler.load(&RolloutId { repo, ..id.clone() }).await?);
        }
        siblings.retain(|sibling| sibling.exists() && sibling.record.id != *id);
        Ok(siblings)
    }
}
