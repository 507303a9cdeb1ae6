//! What operators do to the sites. Each action is logged for the checker.

use std::time::Duration;

use fastrand::Rng;
use headsync_app::SiteCommand;
use headsync_deployer::deployment::RolloutSelector;
use headsync_model::{CommandOrigin, RepoId, Sha};

use crate::checker::{AcceptedCommand, PolicyLog};
use crate::scenario::policy::sites::Site;
use crate::simulation::Simulation;

pub struct Operators {
    pub sim: Simulation,
    /// The configuration's tables other than `[[site]]`.
    pub common_tables: String,
    pub log: PolicyLog,
}

pub fn draw_command(commit: &Sha, rng: &mut Rng) -> SiteCommand {
    match rng.u32(..12) {
        0 | 1 => SiteCommand::PauseFor(Duration::from_secs(rng.u64(10..180))),
        2 => SiteCommand::Pin(commit.to_string()),
        3 | 4 => SiteCommand::Rollback,
        5 => SiteCommand::Redeploy,
        _ => SiteCommand::Resume,
    }
}

impl Operators {
    pub async fn apply_config(&mut self, sites: &[Site]) {
        for site in sites {
            let policies = self.log.policies.entry(site.name).or_default();
            if policies.last().is_none_or(|(_, policy)| *policy != site.policy) {
                policies.push((self.sim.now(), site.policy));
            }
        }
        let site_tables: String = sites.iter().map(|site| site.format_table(self.log.source)).collect();
        self.sim.apply_config(&format!("{}{site_tables}", self.common_tables)).await;
    }

    /// The application may reject `command`, for example a `rollback` of a site that has had only one commit.
    pub async fn send_command(&mut self, site: &str, repo: RepoId, mut command: SiteCommand) {
        let repo_name = self.sim.lock_state().get_host(self.log.source).repos[&repo].repo.name.clone();
        let selector = RolloutSelector { repo: Some(repo_name), pr: None };
        let sent_at = self.sim.now();
        let origin = CommandOrigin::from_actor("operator");
        let Ok(row) = self.sim.app().site_commands.execute(site, &selector, &command, &origin).await else { return };
        if command == SiteCommand::Rollback {
            let pinned = row.hold.and_then(|hold| hold.pin).expect("a rollback sets a pin");
            command = SiteCommand::Pin(pinned.to_string());
            self.log.rollback_indexes.push(self.log.commands.len());
        }
        self.log.commands.push(AcceptedCommand {
            site: site.into(),
            repo,
            command,
            sent_at,
            responded_at: self.sim.now(),
        });
    }
}
