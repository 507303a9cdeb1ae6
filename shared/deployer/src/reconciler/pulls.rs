//! Finds the pull requests that were opened, pushed to, closed, or changed to or from a draft without a webhook.

use std::collections::{BTreeMap, BTreeSet};

use headsync_model::KeyRange;
use headsync_source::{Api, ApiCallError, InstallationClient, OpenPull};
use headsync_storage::Stored;

use super::branch_check::BranchCheck;
use super::context::SweepContext;
use crate::repository::PullState;

/// `open_pulls` is the list from the batch query, if that was complete. A difference only makes a worker read the
/// pull request, so a list that lags or changes between pages tears down no preview.
pub(super) async fn check_pulls(
    context: &mut SweepContext<'_>,
    check: &BranchCheck<'_>,
    mut open_pulls: Option<Vec<OpenPull>>,
) -> Result<(), ApiCallError> {
    if open_pulls.is_none() {
        open_pulls = list_open_pulls(&mut context.client, check).await?;
    }
    let Some(open_pulls) = open_pulls else { return Ok(()) };
    let tracks_drafts = PullState::tracks_drafts(check.state, context.config, &check.branch);
    let mut listed_pulls: BTreeMap<_, _> =
        open_pulls.into_iter().map(|pull| (pull.number, (pull.head, pull.is_draft && tracks_drafts))).collect();

    let mut changed_numbers = BTreeSet::new();
    let range = KeyRange::for_open_pull_requests(check.repo.id);
    for Stored { record: pull, .. } in context.ports.records.list::<PullState>(&range).await? {
        let request = pull.get_request().filter(|request| request.base_branch == check.branch);
        let stored_pull = request.map(|request| (request.head.clone(), request.is_draft));
        if listed_pulls.remove(&pull.get_number()) != stored_pull || pull.is_outdated(check.state, context.config) {
            changed_numbers.insert(pull.get_number());
        }
    }
    changed_numbers.extend(listed_pulls.into_keys());

    if !changed_numbers.is_empty() {
        context.report.changed += 1;
    }
    for number in changed_numbers {
        context.ports.repositories.request_pull_recheck(check.repo.id, number).await?;
    }
    Ok(())
}

/// `None` if the repo is not found.
async fn list_open_pulls(
    client: &mut InstallationClient<'_>,
    check: &BranchCheck<'_>,
) -> Result<Option<Vec<OpenPull>>, ApiCallError> {
    let BranchCheck { repo, branch, .. } = check;
    let mut open_pulls = Vec::new();
    for page_number in 1.. {
        let page = client
            .call_with_retry(Api::Rest, |source, auth| source.list_pulls(auth, &repo.name, branch, page_number))
            .await?;
        let Some(page) = page else { return Ok(None) };
        open_pulls.extend(page.items);
        if page_number >= page.page_count {
            break;
        }
    }
    Ok(Some(open_pulls))
}
