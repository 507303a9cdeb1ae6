//! Checks that the keys of one site are consistent with each other and with the kind of its source.

use crate::confirm::ConfirmationMethod;
use crate::http_url::check_url;
use crate::lint::find_selector_error;
use crate::report::ReportKind;
use crate::secret::TemplateOrSecret;
use crate::site::Site;
use crate::source_kind::SourceKind;
use crate::target::{LambdaTarget, StepFunctionsTarget, Target};
use crate::template::Template;
use crate::variable::Variable;

const MAX_ENTITY_CONCURRENCY: usize = 256;

/// These differ between the attempts of a deploy, or contain a credential.
const ATTEMPT_VARIABLES: [Variable; 6] = [
    Variable::Id,
    Variable::Sequence,
    Variable::Reason,
    Variable::PreviousSha,
    Variable::CallbackUrl,
    Variable::ArchiveUrl,
];

impl Site {
    pub(crate) fn check(&self, kind: SourceKind) -> Result<(), String> {
        if self.debounce > self.max_wait {
            return Err("`debounce` is longer than `max_wait`; raise `max_wait`".into());
        }
        self.check_delivery(kind)?;
        self.repo.check_exclusions()?;
        self.check_policy()?;
        self.check_preview_keys()?;
        if self.preview.is_some() {
            self.for_previews().check_delivery(kind).map_err(|message| format!("with `preview` applied, {message}"))?;
        }
        if !self.previews {
            return Ok(());
        }
        self.check_aws_preview_isolation()?;
        self.for_previews().check_preview_target()
    }

    /// Checks the keys that `preview` can override, and those that depend on them.
    fn check_delivery(&self, kind: SourceKind) -> Result<(), String> {
        self.check_capabilities(kind)?;
        self.target.check()?;
        self.get_confirmation().check(&self.target)?;
        if let Some(limit) = &self.limit {
            limit.check()?;
        }
        if let Some(report) = &self.report {
            report.check()?;
        }
        self.check_entities()
    }

    /// Checks that a source of `kind` supports every feature that the site uses.
    fn check_capabilities(&self, kind: SourceKind) -> Result<(), String> {
        let capabilities = kind.get_capabilities();
        let report_kind = self.report.as_ref().map(|report| report.kind);
        let features = [
            (self.repo.is_pattern(), capabilities.patterns, "a pattern in `repo`"),
            (self.previews, capabilities.previews, "`previews`"),
            (self.require.checks.is_some(), capabilities.checks, "`require.checks`"),
            (report_kind.is_some(), capabilities.commit_statuses, "`report`"),
            (report_kind == Some(ReportKind::Deployment), capabilities.deployments, "`report.as = \"deployment\"`"),
            (matches!(self.target, Target::Workflow(_)), capabilities.workflows, "a `github-workflow` target"),
            (
                matches!(self.target, Target::RepositoryDispatch(_)),
                capabilities.workflows,
                "a `repository_dispatch` target",
            ),
            (self.target.has_archive(), capabilities.archives, "`archive`"),
        ];
        match features.into_iter().find(|(is_used, is_supported, _)| *is_used && !is_supported) {
            Some((_, _, feature)) => {
                Err(format!("source `{}` is of kind `{kind}`, which does not support {feature}", self.source))
            }
            None => Ok(()),
        }
    }

    fn check_entities(&self) -> Result<(), String> {
        if !(1..=MAX_ENTITY_CONCURRENCY).contains(&self.entity_concurrency) {
            return Err(format!(
                "`width` must be from 1 to {MAX_ENTITY_CONCURRENCY}, but is {}",
                self.entity_concurrency
            ));
        }
        if self.entities.is_empty() {
            return Ok(());
        }
        if self.get_confirmation().get_timeout().is_some() {
            return Err(
                "entities are confirmed by each request's response: `confirm.by` must be `response` or `nothing`"
                    .into(),
            );
        }
        let required_variables = [Variable::EntityKind, Variable::EntityKeys, Variable::EntityAction];
        match self.target {
            Target::Http(_) if !self.target_receives_all(required_variables) => {
                Err("a request for an entity needs {{entity_kind}}, {{entity_keys}} and {{entity_action}}".into())
            }
            Target::Lambda(LambdaTarget { asynchronous: true, .. }) => {
                Err("entities are confirmed by each request's response: remove `asynchronous`".into())
            }
            Target::Stepfunctions(StepFunctionsTarget { express: false, .. }) => {
                Err("entities are confirmed by each request's response: use an Express workflow, with `express = true`"
                    .into())
            }
            Target::Http(_)
            | Target::Command(_)
            | Target::Eventbridge(_)
            | Target::Lambda(_)
            | Target::Stepfunctions(_) => Ok(()),
            _ => Err(format!(
                "a `{}` target cannot sync entities; use `http`, `command` or `eventbridge`",
                self.target.get_kind_name()
            )),
        }
    }

    fn check_policy(&self) -> Result<(), String> {
        self.require.check()?;
        match self.get_tag_selector() {
            Some(_) if self.branch.is_some() => {
                return Err("a site follows either a `branch` or a `tag`: remove one of them".into());
            }
            Some(selector) => selector.check()?,
            None if self.version.is_some() => {
                return Err(r#"`version` selects among tags: add a pattern such as `tag = "v*"`"#.into());
            }
            None => {}
        }
        if !self.has_production() && self.has_production_policy() {
            return Err("previews ignore `tag`, `require`, `freeze` and `auto_rollback`: \
                 remove them, or replace `previews = \"only\"` with `previews = true`"
                .into());
        }
        let keys = [
            ("tag", self.get_tag_selector().is_some()),
            ("require", !self.require.is_empty()),
            ("auto_rollback", self.auto_rollback),
        ];
        if let Some((key, _)) = keys.into_iter().find(|(_, is_set)| *is_set) {
            self.check_exact_commit().map_err(|cause| format!("`{key}` selects one commit, but the {cause}"))?;
        }
        if self.auto_rollback && !self.can_confirm() {
            return Err("`auto_rollback` reacts to a failed confirmation, but `confirm.by` is `nothing`: \
                 confirm by `response`, `callback`, `run` or `probe`"
                .into());
        }
        Ok(())
    }

    /// The error is a clause that follows "the" or "its".
    pub(crate) fn check_exact_commit(&self) -> Result<(), String> {
        if self.target.builds_exact_commit() {
            return Ok(());
        }
        let fix = match self.target {
            Target::Hook(_) | Target::Amplify(_) => "use a kind of target that receives {{sha}}",
            _ => "pass {{sha}} to it",
        };
        Err(format!("`{}` target builds the head of the branch: {fix}", self.target.get_kind_name()))
    }

    pub(crate) fn can_confirm(&self) -> bool {
        !matches!(self.get_confirmation(), ConfirmationMethod::Nothing {})
    }

    fn check_preview_keys(&self) -> Result<(), String> {
        if !self.previews && self.fork_previews {
            return Err("`fork_previews` needs `previews = true`".into());
        }
        if !self.has_production() && self.max_age.is_some() {
            return Err(r#"`max_age` rebuilds production, which `previews = "only"` turns off: remove it"#.into());
        }
        match &self.preview {
            Some(_) if !self.previews => Err("`preview` needs `previews = true`".into()),
            Some(settings) => settings.url.as_ref().map_or(Ok(()), check_preview_url),
            None => Ok(()),
        }
    }

    /// A resource on AWS deploys with its own role, whichever commit it is given.
    fn check_aws_preview_isolation(&self) -> Result<(), String> {
        let preview_target = &self.for_previews().target;
        let is_shared = match (&self.target, preview_target) {
            (_, Target::Amplify(_)) => {
                return Err("an `amplify` target builds the head of a branch, so it cannot deploy a preview: \
                     set a `preview.target` of another kind, or use Amplify's own previews"
                    .into());
            }
            _ if !self.has_production() => false,
            // An omitted `region` may equal an explicit one, so only the names are compared.
            (Target::Codebuild(production), Target::Codebuild(preview)) => production.project == preview.project,
            (Target::Codepipeline(production), Target::Codepipeline(preview)) => {
                production.pipeline == preview.pipeline
            }
            (_, Target::Lambda(_) | Target::Stepfunctions(_))
                if self.preview.as_ref().is_none_or(|settings| settings.target.is_none()) =>
            {
                return Err(format!(
                    "`previews = true` with a `{}` target needs a `preview.target`. It can equal `target` \
                     if the code there reads the payload's `type` and `pull_request`",
                    preview_target.get_kind_name()
                ));
            }
            _ => false,
        };
        if is_shared {
            return Err(format!(
                "a pull request's code would run with the role of production's `{}` target: \
                 set a `preview.target` with a project or pipeline of its own",
                preview_target.get_kind_name()
            ));
        }
        Ok(())
    }

    /// A builder that cannot distinguish a preview from production would deploy the preview to production.
    fn check_preview_target(&self) -> Result<(), String> {
        if let Target::Command(target) = &self.target
            && self.fork_previews
            && target.checkout
            && target.user.is_none()
        {
            return Err("`fork_previews` with `checkout` needs the target's `user`: \
                 otherwise a fork's code could read the server's secrets"
                .into());
        }
        if !self.target_receives_all([Variable::Sha, Variable::Type, Variable::PullRequest]) {
            return Err("`previews = true` needs a target that receives {{sha}}, {{type}} and {{pull_request}}: \
                 pass them to `target`, or to a separate `preview.target`"
                .into());
        }
        if let Some(url) = self.get_confirmation().get_probe_url()
            && !url.as_template().is_some_and(|template| template.uses_variable(Variable::PullRequest))
        {
            return Err("`previews = true` needs {{pull_request}} in the probe's `url`: \
                 add it, or set a separate `preview.confirm`"
                .into());
        }
        Ok(())
    }

    fn target_receives_all(&self, variables: [Variable; 3]) -> bool {
        variables.into_iter().all(|variable| self.target.receives_variable(variable))
    }

    /// Rejects a `repo`, `branch` or path pattern that parses but can never match.
    pub fn check_selectors(&self) -> Result<(), String> {
        let entity_patterns = self.entities.iter().flat_map(|rule| &rule.paths).map(|glob| glob.text.clone());
        let patterns = self.paths.iter_pattern_texts().chain(entity_patterns);
        match find_selector_error(&self.repo, self.branch.as_deref(), patterns) {
            Some(error) => Err(format!("site `{}`: {error}", self.name)),
            None => Ok(()),
        }
    }
}

fn check_preview_url(url: &Template) -> Result<(), String> {
    if let Some(variable) = ATTEMPT_VARIABLES.into_iter().find(|variable| url.uses_variable(*variable)) {
        let name = serde_json::json!(variable);
        return Err(format!(
            "`preview.url` cannot use the variable {name}, which belongs to one deploy: use {{{{pull_request}}}}"
        ));
    }
    check_url(&TemplateOrSecret::Plain(url.clone())).map_err(|message| format!("the preview's {message}"))
}
