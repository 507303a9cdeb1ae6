//! The wording of a policy's block that `status`, `why` and `plan` share.

use headsync_config::Site;
use headsync_deployer::deployment::Rollout;
use headsync_model::{Block, Gate, Sha};

/// The number of hex digits of a commit id in a suggested command. A commit that shares the first seven
/// with another is cheap to construct.
const COMMAND_ID_LENGTH: usize = 12;

/// Formats `block` as "COMMIT is blocked until TIME: CAUSE".
pub fn describe_block(block: &Block) -> String {
    let end = block.until.map(|until| format!(" until {until:.0}")).unwrap_or_default();
    format!("{} is blocked{end}: {}", block.to_release(), block.detail)
}

/// The command that opens the gate of `block`, if there is one.
pub(crate) fn format_unblock_command(site: &Site, rollout: &Rollout, block: &Block) -> Option<String> {
    (block.gate == Gate::Approval).then(|| format_commit_command("approve", site, rollout, &block.sha))
}

/// The command names the commit and never its tag, which may contain shell syntax.
pub(crate) fn format_commit_command(name: &str, site: &Site, rollout: &Rollout, sha: &Sha) -> String {
    format!("headsync {name} {} {:.COMMAND_ID_LENGTH$}", rollout.format_cli_arguments(site), sha.as_str())
}
