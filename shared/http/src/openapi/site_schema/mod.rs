//! The schema of a `[[site]]` table. The parser's own types validate while they deserialize, so their fields do not
//! show the accepted JSON. The tests compare every key, default and variant here with the parser.

#![expect(dead_code, reason = "these types only describe JSON, and are never constructed")]

mod target;
#[cfg(test)]
mod tests;
mod values;

use serde::Serialize;
use utoipa::ToSchema;
use utoipa::openapi::schema::AdditionalProperties;
use utoipa::openapi::{Components, RefOr, Schema};

use self::target::Target;
use self::values::{Duration, SecretReference, Template, TemplateOrSecret};

/// utoipa ignores `deny_unknown_fields` on an enum, so this adds `additionalProperties: false` to each variant.
pub(super) fn deny_unknown_variant_fields(components: &mut Components) {
    for name in [Target::name(), Confirmation::name(), SecretReference::name()] {
        let Some(RefOr::T(Schema::OneOf(variants))) = components.schemas.get_mut(&*name) else { continue };
        for variant in &mut variants.items {
            if let RefOr::T(Schema::Object(object)) = variant {
                object.additional_properties = Some(Box::new(AdditionalProperties::FreeForm(false)));
            }
        }
    }
}

/// The keys of one `[[site]]` table, and the values of its secrets.
#[derive(Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SiteDefinition {
    /// Optional. If present, it must equal the name in the URL.
    #[schema(nullable = false, max_length = 100, pattern = "^[A-Za-z0-9][A-Za-z0-9._-]*$", examples("docs"))]
    name: Option<String>,
    /// The name of a `[[source]]`, or `github` for `[github]`.
    #[schema(required = false, default = "github", examples("forge"))]
    source: String,
    /// `owner/name`, or a pattern such as `owner/*`. On GitLab it includes any subgroups. On a `git` source it is the
    /// path under the source's `url`.
    #[schema(examples("acme/docs"))]
    repo: String,
    /// Names or patterns of repos that the pattern in `repo` does not select. At most 100.
    #[schema(required = false, default = json!([]), examples("acme/legacy-*"))]
    exclude: Vec<String>,
    /// The branch to deploy. Defaults to the repo's default branch.
    #[schema(nullable = false, examples("main"))]
    branch: Option<String>,
    /// A pattern with `*` and `?`. The site deploys the highest version among the matching tags, instead of a branch.
    #[schema(nullable = false, examples("v*"))]
    tag: Option<String>,
    /// The range of versions that `tag` selects. It selects pre-releases only if it names one.
    #[schema(nullable = false, examples("^1"))]
    version: Option<String>,
    #[schema(required = false)]
    require: Requirements,
    /// At most 32 recurring windows in which no new commit is deployed.
    #[schema(required = false, default = json!([]))]
    freeze: Vec<FreezeWindow>,
    /// A commit whose message contains one of these, in any letter case, starts no deploy. At most 100.
    #[schema(required = false, default = json!([]), examples("[skip deploy]"))]
    skip_markers: Vec<String>,
    /// Restore the last good commit when a deploy fails its confirmation.
    #[schema(required = false, default = false)]
    auto_rollback: bool,
    /// What to do with the commit that the branch is at when the site is added. Defaults to `deploy`, except for the
    /// repos that a pattern matches at that time, which are adopted.
    first_sight: Option<FirstSight>,
    /// A deploy starts after this long without a push. At most `max_wait`.
    #[schema(required = false, default = "2s")]
    debounce: Duration,
    /// Continuous pushes delay a deploy by at most this long.
    #[schema(required = false, default = "7m")]
    max_wait: Duration,
    #[schema(required = false)]
    retry: RetryPolicy,
    target: Target,
    /// Defaults to `run` if the target's runs can be polled, and otherwise to `response`.
    confirm: Option<Confirmation>,
    limit: Option<Limit>,
    report: Option<CommitReport>,
    /// Globs that select the files whose changes cause a deploy. A leading `!` excludes, and the last match decides.
    #[schema(required = false, default = json!([]), examples("docs/**", "!docs/drafts/**"))]
    paths: Vec<String>,
    /// Rules that group files into entities, each of which is synced by its own request.
    #[schema(required = false, default = json!([]))]
    entity: Vec<EntityRule>,
    /// The number of entities that are synced concurrently.
    #[schema(required = false, default = 16, minimum = 1, maximum = 256)]
    width: u32,
    /// Deploy a preview of each open pull request. With `only`, deploy no branch.
    #[schema(required = false, default = false)]
    previews: PreviewMode,
    preview: Option<PreviewSettings>,
    /// Also deploy previews of draft pull requests.
    #[schema(required = false, default = true)]
    draft_previews: bool,
    /// Also deploy previews of pull requests from forks, whose code the builder then runs. Requires `previews`.
    #[schema(required = false, default = false)]
    fork_previews: bool,
    /// The token of `POST /sites/{name}/trigger`. Without it, the site cannot be triggered.
    trigger_token: Option<SecretReference>,
    /// Rebuild the site when its last build is this old, in case a trigger was lost. At least one second.
    #[schema(nullable = false)]
    max_age: Option<Duration>,
    /// Any object of at most 8 KiB. It is stored and returned, and changing it deploys nothing.
    #[schema(required = false, value_type = Object, examples(json!({ "plan": "team" })))]
    metadata: serde_json::Value,
    /// The values of the site's `env` and `file` secrets. They are stored encrypted, and never returned.
    #[schema(required = false)]
    secrets: Vec<SecretValue>,
}

/// A secret's value, which headsync stores.
#[derive(Serialize, ToSchema)]
pub(crate) struct SecretValue {
    secret: SecretReference,
    value: String,
}

/// `deploy` deploys the commit. `adopt` assumes that it is already live.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum FirstSight {
    Deploy,
    Adopt,
}

/// Turns a setting on or off.
#[derive(Serialize, ToSchema)]
#[schema(examples(true))]
struct Flag(bool);

/// The conditions that a commit must meet before it is deployed to production.
#[derive(Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "checks": ["build"], "approval": true })))]
struct Requirements {
    #[schema(required = false, default = false)]
    checks: RequiredChecks,
    /// The site that must have confirmed the commit.
    #[schema(nullable = false, examples("staging"))]
    site: Option<String>,
    /// The minimum time since `site` confirmed the commit.
    #[schema(required = false, default = "0s")]
    soak: Duration,
    /// An operator must approve each commit.
    #[schema(required = false, default = false)]
    approval: bool,
}

/// The check runs and statuses that must have succeeded. `true` means all of them, except headsync's own.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum RequiredChecks {
    All(Flag),
    Named(CheckNames),
}

/// The names of 1 to 100 check runs or statuses.
#[derive(Serialize, ToSchema)]
#[schema(examples("build"))]
struct CheckNames(Vec<String>);

/// A recurring period in which no new commit is deployed.
#[derive(Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct FreezeWindow {
    /// When the window starts: minute, hour, day of the month, month and day of the week.
    #[schema(examples("0 16 * * FRI"))]
    cron: String,
    duration: Duration,
    /// The IANA name of the time zone of `cron`.
    #[schema(required = false, default = "UTC", examples("Europe/Berlin"))]
    timezone: String,
}

/// Whether the site deploys pull requests.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum PreviewMode {
    Flag(Flag),
    Only(PreviewsOnly),
}

/// The site deploys pull requests, and no branch.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum PreviewsOnly {
    Only,
}

/// The settings in which previews differ from production. Requires `previews`.
#[derive(Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PreviewSettings {
    target: Option<Target>,
    confirm: Option<Confirmation>,
    report: Option<CommitReport>,
    /// The URL of a deployed preview.
    url: Option<Template>,
    /// Post one comment with the preview's URL on the pull request. Defaults to true if `url` is set.
    comment: Option<Flag>,
}

/// How a failed deploy is retried.
#[derive(Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RetryPolicy {
    /// The number of attempts before the deploy becomes a dead letter.
    #[schema(required = false, default = 5, minimum = 1)]
    attempts: u32,
    /// The delay before the second attempt. Later delays grow exponentially.
    #[schema(required = false, default = "10s")]
    first_delay: Duration,
    /// The longest delay between two attempts.
    #[schema(required = false, default = "1h")]
    max_delay: Duration,
    /// How often a dead letter is retried if its last failure was an outage: a duration, or `off`.
    #[schema(required = false, default = "1h")]
    recovery_interval: String,
}

/// How headsync learns that a deploy is live.
#[derive(Serialize, ToSchema)]
#[serde(tag = "by", rename_all = "snake_case", deny_unknown_fields)]
enum Confirmation {
    /// The target's successful response confirms the deploy.
    #[schema(title = "ConfirmByResponse")]
    Response {},
    /// Nothing confirms the deploy, so the site's state stays `triggered`.
    #[schema(title = "ConfirmByNothing")]
    Nothing {},
    /// The builder posts the result to the deploy's `callback_url`.
    #[schema(title = "ConfirmByCallback")]
    Callback {
        #[schema(required = false, default = "30m")]
        timeout: Duration,
    },
    /// headsync polls the status of the CI run.
    #[schema(title = "ConfirmByRun")]
    Run {
        #[schema(required = false, default = "6h")]
        timeout: Duration,
        /// A newer commit cancels the running build instead of waiting for it.
        #[schema(required = false, default = false)]
        cancel_superseded: bool,
    },
    /// headsync polls `url` until the response contains the commit's id.
    #[schema(title = "ConfirmByProbe")]
    Probe {
        url: TemplateOrSecret,
        #[schema(required = false, default = "30m")]
        timeout: Duration,
        /// Deploy again when a sweep finds that the site has drifted.
        #[schema(required = false, default = false)]
        repair: bool,
    },
}

/// Limits the builds of all sites that share a builder. Requires `concurrency` or `rate`.
#[derive(Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Limit {
    /// The maximum number of concurrent builds.
    #[schema(minimum = 1, maximum = 250, examples(2))]
    concurrency: Option<u32>,
    /// The maximum number of builds that start in a period, as `COUNT/DURATION`. The count is at most 100.
    #[schema(examples("10/1m"))]
    rate: Option<String>,
    /// Sites with the same group share the limit. By default, sites whose targets have the same builder do.
    #[schema(examples("netlify"))]
    group: Option<String>,
}

/// Reports each deploy's progress to the site's source.
#[derive(Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct CommitReport {
    r#as: ReportForm,
    /// The commit status's context, or the Deployment's environment.
    name: Option<Template>,
    /// The URL of the deployed site.
    url: Option<Template>,
}

/// `status` writes a commit status, and `deployment` a GitHub Deployment.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum ReportForm {
    Status,
    Deployment,
}

/// One `[[site.entity]]` table.
#[derive(Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct EntityRule {
    /// Unique within the site.
    #[schema(examples("post"))]
    kind: String,
    /// Globs whose `{name}` captures are the entity's keys.
    #[schema(min_items = 1, examples("posts/{slug}.md"))]
    paths: Vec<String>,
    /// The kinds that are synced before this one.
    #[schema(required = false, default = json!([]))]
    after: Vec<String>,
}
