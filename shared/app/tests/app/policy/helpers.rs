//! Steps and assertions that the policy tests share.

use headsync_app::{SiteCommand, SiteState};
use headsync_model::{Block, Gate, Sha};
use headsync_simulator::simulation::{TOKEN_CONFIG, format_site};
use headsync_source::CheckState;

use crate::fixture::{DOCS, Fixture};

pub const BUILD_CHECK: &str = "require.checks = ['build']";

impl Fixture {
    /// Creates the site `docs`, live on a commit whose check `build` has succeeded.
    pub async fn with_checked_site(keys: &str) -> Self {
        let fixture = Self::new();
        fixture.create_repo("acme/docs");
        fixture.set_check(&fixture.get_head(DOCS), "build", CheckState::Success);
        fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{}", format_site("docs", "acme/docs", keys))).await;
        assert_eq!(fixture.get_only_status().await.live, Some(fixture.get_head(DOCS)));
        fixture
    }

    /// Pushes to `main`, delivers the webhook, waits for any deploy, and returns the commit.
    pub async fn push_and_wait(&self) -> Sha {
        self.deliver_and_wait(self.push_commit(DOCS, "main")).await;
        self.get_head(DOCS)
    }

    /// Returns the status row's `blocked_by`.
    pub async fn assert_blocked(&self, site: &str, sha: &Sha, gate: Gate) -> Block {
        let row = self.get_site_status(site).await;
        let actual = row.blocked_by.as_ref().map(|block| (&block.sha, block.gate));
        assert_eq!((row.state, actual), (SiteState::Blocked, Some((sha, gate))), "{row:?}");
        *row.blocked_by.unwrap()
    }

    pub async fn assert_live(&self, site: &str, sha: &Sha) {
        let row = self.get_site_status(site).await;
        assert_eq!((row.state, row.live.as_ref(), &row.blocked_by), (SiteState::Live, Some(sha), &None), "{row:?}");
    }

    pub async fn send_command_and_wait(&self, site: &str, command: SiteCommand) {
        self.send_site_command(site, command).await.unwrap();
        self.advance_clock(20).await;
    }

    /// Makes every build of `sha` for `site` fail.
    pub fn break_commit(&self, site: &str, sha: &Sha) {
        self.lock_state().targets.broken_commits.entry(site.into()).or_default().insert(sha.clone());
    }

    /// Runs the scheduled sweeps for `seconds`.
    pub async fn run_schedule(&self, seconds: u64) {
        let schedule = self.start_schedule();
        self.advance_clock(seconds).await;
        schedule.abort();
    }
}
