//! Obtains the working tree for one attempt.

use std::sync::Arc;

use headsync_checkout::{CacheKey, Checkout, CheckoutError, Owner, Revision, SubmoduleScope};
use headsync_model::{Failure, FailureKind, Payload, PayloadKind};
use headsync_targets::TargetContext;

use crate::failure::create_local_failure;
use crate::output::OutputRecorder;
use crate::protocol::is_resource_exhaustion;
use crate::runtime::CommandRuntime;
use crate::user::User;

/// A teardown whose commit the source refuses gets an empty tree: the commit may be gone with its pull request.
pub(crate) async fn prepare_checkout(
    runtime: &CommandRuntime,
    context: TargetContext<'_>,
    payload: &Payload,
    user: Option<&User>,
    output: &mut OutputRecorder<'_>,
) -> Result<Checkout, Failure> {
    if user.is_some() {
        runtime.allow_traversal().map_err(|error| convert_error(error.into(), payload, output))?;
    }
    let key = CacheKey {
        // The previews of a repo share entries with each other, but not with production.
        name: format!("{}/{}/{}/{}", payload.site, payload.source, payload.repo_id, payload.pull_request.is_some()),
        owner: user.map(|user| Owner { uid: user.uid, gid: user.gid }),
    };
    let check_out_commit = async {
        let revision = load_revision(context, payload).await?;
        output.add_private_values(revision.access.authorization.clone().map(Arc::new));
        let result = runtime.checkouts.check_out(key.clone(), Some(revision)).await;
        result.map_err(|error| convert_error(error, payload, output))
    };
    match check_out_commit.await {
        Err(failure) if payload.kind == PayloadKind::Teardown && !is_transient(&failure) => {
            output.write_notice(&format!("the checkout is empty: {}", failure.error));
            runtime.checkouts.check_out(key, None).await.map_err(|error| convert_error(error, payload, output))
        }
        result => result,
    }
}

/// Whether `failure` is an outage or a rate limit, after which the same fetch may succeed.
fn is_transient(failure: &Failure) -> bool {
    failure.is_outage || matches!(failure.kind, FailureKind::Unknown | FailureKind::Deferred { .. })
}

async fn load_revision(context: TargetContext<'_>, payload: &Payload) -> Result<Revision, Failure> {
    let to_failure = |error| context.convert_api_error(error);
    let (mut client, repo) = context.clients.open_client().await.map_err(to_failure)?;
    let access = client.get_clone_access(&repo.name).await.map_err(to_failure)?;
    let may_be_fork = context.site.fork_previews && payload.pull_request.is_some();
    let submodules = if may_be_fork { SubmoduleScope::DefaultBranch } else { SubmoduleScope::SameSource };
    Ok(Revision { access, commit: payload.sha.clone(), submodules })
}

fn convert_error(error: CheckoutError, payload: &Payload, output: &OutputRecorder<'_>) -> Failure {
    let cause = output.format_excerpt(&error.to_string());
    let message = format!("cannot check out {}: {cause}", payload.sha.as_short_str());
    match error {
        CheckoutError::Unavailable(_) => Failure::unavailable(message),
        CheckoutError::Failed(_) => Failure::refused(message),
        CheckoutError::Io(error) => create_local_failure(message, is_resource_exhaustion(&error)),
    }
}
