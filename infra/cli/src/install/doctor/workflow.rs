//! Checks a `github-workflow` target against the workflow's file.

use anyhow::{Context, Result, bail, ensure};
use headsync_config::{Site, Target, Variable, WorkflowTarget};
use headsync_source::{Source, WorkflowApi, WorkflowFile};

use crate::install::findings::Findings;
use crate::install::github::GitHubSession;

/// The variables whose values differ between a preview and a production deploy.
const PREVIEW_VARIABLES: [Variable; 5] =
    [Variable::PullRequest, Variable::Ref, Variable::Branch, Variable::Sha, Variable::Id];

/// Checks the target of production, and that of previews if it differs.
pub async fn check_workflow(findings: &mut Findings, github: &GitHubSession, site: &Site) {
    let mut variants = site.iter_variants().peekable();
    while let Some(variant) = variants.next() {
        check_variant(findings, github, variant, site.previews && variants.peek().is_none()).await;
    }
}

/// Skips a site with a pattern, if each matching repo has its own workflow.
async fn check_variant(findings: &mut Findings, github: &GitHubSession, site: &Site, builds_previews: bool) {
    let Target::Workflow(target) = &site.target else { return };
    let repo = target.repo.as_ref().unwrap_or(&site.repo);
    if repo.is_pattern() {
        return;
    }
    let file = fetch_file(github, site, target, repo.as_str()).await;
    let file = findings.record_result(
        format!("the workflow of `{}`", site.name),
        file.and_then(|file| check_inputs(&file, target).map(|()| file)),
        "Make the target's `workflow`, `ref` and `inputs` agree with the workflow's file.",
    );
    if let Some(file) = file
        && builds_previews
    {
        findings.record_result(
            format!("the concurrency group of `{}`", site.name),
            check_concurrency(&file, target),
            "Add the input that has {{pull_request}} to each `concurrency` group, as in `deploy-${{ inputs.pr }}`.",
        );
    }
}

/// Reads the file from `repo`, at the ref that a deploy of `site` is dispatched on.
async fn fetch_file(github: &GitHubSession, site: &Site, target: &WorkflowTarget, repo: &str) -> Result<WorkflowFile> {
    let auth = github.authenticate_for_repo(repo).await?;
    let repo_info = github.client.get_repo_by_name(auth.clone(), repo).await.result?;
    let repo_info = repo_info.with_context(|| format!("{repo} was not found"))?;
    let git_ref = target.git_ref.as_ref().or(site.branch.as_ref()).unwrap_or(&repo_info.default_branch);
    let file = github.client.get_workflow_file(auth, repo, &target.workflow, git_ref).await.result?;
    file.with_context(|| format!("{repo} has no readable workflow {} at {git_ref}", target.workflow))
}

fn check_inputs(file: &WorkflowFile, target: &WorkflowTarget) -> Result<()> {
    let declared = file.inputs.as_ref().context("it has no `workflow_dispatch` trigger")?;
    let has_key = |keys: Vec<&String>, name: &str| keys.iter().any(|key| key.eq_ignore_ascii_case(name));
    if let Some(name) = target.inputs.keys().find(|name| !has_key(declared.keys().collect(), name)) {
        bail!("it does not declare the input `{name}`");
    }
    for (name, is_required) in declared {
        ensure!(
            !is_required || has_key(target.inputs.keys().collect(), name),
            "it requires the input `{name}`, which the target does not give"
        );
    }
    Ok(())
}

fn check_concurrency(file: &WorkflowFile, target: &WorkflowTarget) -> Result<()> {
    let separates_previews = target.inputs.iter().any(|(name, template)| {
        PREVIEW_VARIABLES.into_iter().any(|variable| template.uses_variable(variable)) && file.is_grouped_by_input(name)
    });
    ensure!(separates_previews, "previews and production share a group, so each deploy waits for the one before it");
    Ok(())
}
