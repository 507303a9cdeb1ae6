//! The resources that a stack's parameters let its worker call.
//!
//! IAM enforces the grants. This check only reports a missing one when a site is applied, before its first deploy.

use headsync_config::{Arn, Escaping, HttpTarget, Notification, NotificationDestination, Sigv4Host, Sigv4Service};
use headsync_config::{Site, Target, parse_http_url};
use wildmatch::WildMatch;

/// The patterns of one parameter in `template.yaml`.
struct Parameter {
    name: &'static str,
    patterns: Vec<String>,
}

pub struct Grants {
    partition: String,
    region: String,
    account: String,
    /// Names. The other parameters have ARNs.
    event_buses: Parameter,
    projects: Parameter,
    pipelines: Parameter,
    amplify_branches: Parameter,
    state_machines: Parameter,
    functions: Parameter,
    http_apis: Parameter,
    function_urls: Parameter,
}

impl Grants {
    pub fn from_env() -> Result<Self, String> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    pub fn from_variables(get_variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let stack_arn = get_variable("HEADSYNC_STACK_ARN").unwrap_or_default();
        let stack = Arn::parse(&stack_arn).ok_or("the environment variable HEADSYNC_STACK_ARN is not an ARN")?;
        let read_parameter = |name, variable| {
            let text = get_variable(variable).unwrap_or_default();
            let patterns = text.split(',').map(str::trim).filter(|pattern| !pattern.is_empty());
            Parameter { name, patterns: patterns.map(String::from).collect() }
        };
        Ok(Self {
            partition: stack.partition.into(),
            region: stack.region.into(),
            account: stack.account.into(),
            event_buses: read_parameter("EventBuses", "HEADSYNC_EVENT_BUSES"),
            projects: read_parameter("CodeBuildProjects", "HEADSYNC_CODE_BUILD_PROJECTS"),
            pipelines: read_parameter("CodePipelines", "HEADSYNC_CODE_PIPELINES"),
            amplify_branches: read_parameter("AmplifyBranches", "HEADSYNC_AMPLIFY_BRANCHES"),
            state_machines: read_parameter("StateMachines", "HEADSYNC_STATE_MACHINES"),
            functions: read_parameter("LambdaFunctions", "HEADSYNC_LAMBDA_FUNCTIONS"),
            http_apis: read_parameter("HttpApis", "HEADSYNC_HTTP_APIS"),
            function_urls: read_parameter("FunctionUrls", "HEADSYNC_FUNCTION_URLS"),
        })
    }

    /// Checks `site.target`, and not the target of the site's previews.
    pub fn check_site(&self, site: &Site) -> Result<(), String> {
        self.check_target(site).map_err(|error| format!("site `{}`: {error}", site.name))
    }

    pub fn check_notification(&self, notification: &Notification) -> Result<(), String> {
        let NotificationDestination::EventBridge(target) = &notification.destination else { return Ok(()) };
        self.check_event_bus(&target.bus).map_err(|error| format!("notification `{}`: {error}", notification.name))
    }

    fn check_target(&self, site: &Site) -> Result<(), String> {
        match &site.target {
            Target::Eventbridge(target) => self.check_event_bus(&target.bus),
            Target::Codebuild(target) => {
                let resource = format!("project/{}", target.project);
                self.projects.check_match(&self.format_arn("codebuild", target.region.as_deref(), &resource))
            }
            Target::Codepipeline(target) => {
                self.pipelines.check_match(&self.format_arn("codepipeline", target.region.as_deref(), &target.pipeline))
            }
            Target::Amplify(target) => {
                let app_arn = self.format_arn("amplify", target.region.as_deref(), &format!("apps/{}", target.app_id));
                self.check_amplify_branch(&app_arn, site.branch.as_deref())
            }
            Target::Stepfunctions(target) => self.state_machines.check_match(&target.state_machine),
            Target::Lambda(target) if target.get_region().is_some() => self.functions.check_match(&target.function),
            Target::Lambda(target) => {
                self.functions.check_match(&self.format_arn("lambda", None, &format!("function:{}", target.function)))
            }
            Target::Http(target) => target.sigv4.map_or(Ok(()), |service| self.check_signed_url(service, target)),
            _ => Ok(()),
        }
    }

    fn check_event_bus(&self, bus: &str) -> Result<(), String> {
        match bus.strip_prefix(&self.format_arn("events", None, "event-bus/")) {
            None if bus.starts_with("arn:") => Err(format!(
                "the stack's `EventBuses` parameter covers only its own account and region, but `bus` is {bus}: \
                 forward the events with a rule"
            )),
            name => self.event_buses.check_match(name.unwrap_or(bus)),
        }
    }

    /// Without `branch`, the site follows a default branch whose name is not known here, so any branch suffices.
    fn check_amplify_branch(&self, app_arn: &str, branch: Option<&str>) -> Result<(), String> {
        let has_app =
            |pattern: &String| pattern.split_once("/branches/").is_some_and(|(app, _)| is_match(app, app_arn));
        if branch.is_none() && self.amplify_branches.patterns.iter().any(has_app) {
            return Ok(());
        }
        self.amplify_branches.check_match(&format!("{app_arn}/branches/{}", branch.unwrap_or("BRANCH")))
    }

    /// A URL shows neither its account nor its function, and its path may vary, so only IAM checks those.
    fn check_signed_url(&self, service: Sigv4Service, target: &HttpTarget) -> Result<(), String> {
        let url = target.url.as_template().map(|template| template.render_sample(Escaping::Url)).unwrap_or_default();
        let url = parse_http_url(&url)?;
        let (api_id, region) = match service.parse_host(&url)? {
            Sigv4Host::Aws { id, region } => ((service == Sigv4Service::ExecuteApi).then_some(id), region),
            Sigv4Host::Loopback => (None, &*self.region),
        };
        let (parameter, resource) = match service {
            Sigv4Service::ExecuteApi => (&self.http_apis, format!("{}/*", api_id.unwrap_or("API_ID"))),
            Sigv4Service::Lambda => (&self.function_urls, "function:NAME".into()),
        };
        let is_granted = parameter.patterns.iter().any(|pattern| {
            let mut fields = pattern.split([':', '/']).skip(3);
            let (region_pattern, id_pattern) = (fields.next().unwrap_or("*"), fields.nth(1).unwrap_or("*"));
            is_match(region_pattern, region) && api_id.is_none_or(|id| is_match(id_pattern, id))
        });
        if is_granted {
            return Ok(());
        }
        Err(parameter.format_error(&self.format_arn(service.get_signing_name(), Some(region), &resource)))
    }

    fn format_arn(&self, service: &str, region: Option<&str>, resource: &str) -> String {
        format!("arn:{}:{service}:{}:{}:{resource}", self.partition, region.unwrap_or(&self.region), self.account)
    }
}

impl Parameter {
    fn check_match(&self, resource: &str) -> Result<(), String> {
        let is_granted = self.patterns.iter().any(|pattern| is_match(pattern, resource));
        if is_granted { Ok(()) } else { Err(self.format_error(resource)) }
    }

    fn format_error(&self, resource: &str) -> String {
        format!("the stack has no access to {resource}: add it to the stack's `{}` parameter", self.name)
    }
}

/// IAM's wildcards are `*` and `?` too.
fn is_match(pattern: &str, text: &str) -> bool {
    WildMatch::new(pattern).matches(text)
}
