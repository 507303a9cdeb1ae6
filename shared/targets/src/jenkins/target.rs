//! Triggers a Jenkins job. The run id is the id of the queue item, which the build records as `queueId`.
//!
//! Jenkins reuses queue ids after a restart, so an item or a build is a deploy's only if its
//! time and its parameters match too.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use headsync_config::{self as config, Escaping, Variable, join_url_path};
use headsync_model::{BuildResult, Failure, Payload, Run, RunId, RunStatus};
use headsync_storage::Lease;
use jiff::Timestamp;
use reqwest::header::{CONTENT_TYPE, DATE, LOCATION};
use reqwest::{Method, RequestBuilder};
use url::Url;

use super::api_types::{Action, Build, JobBuilds, JobProperties, QueueItem};
use crate::context::TargetContext;
use crate::target::{DeployOutcome, RunQuery, Target, parse_numeric_run_id};
use crate::timeout::{QUERY_TIMEOUT, run_with_timeout};
use crate::web::{Exchange, WebClient, parse_http_date};

const PARAMETER_VALUES: &str = "actions[parameters[name,value]]";

/// Covers the one-second resolution of the `Date` header, and the time that a response takes.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(15);

pub(crate) struct JenkinsTarget<'a> {
    pub config: &'a config::JenkinsTarget,
    pub web: &'a WebClient,
}

enum RunLocation {
    Queued,
    CancelledInQueue,
    Started(Build),
    Missing,
}

#[async_trait]
impl Target for JenkinsTarget<'_> {
    async fn start_deploy(
        &self,
        context: TargetContext<'_>,
        payload: &Payload,
        lease: Lease,
    ) -> Result<DeployOutcome, Failure> {
        context.run_attempt(lease, self.trigger_build(payload)).await
    }

    async fn get_run_status(&self, _: TargetContext<'_>, run: &RunQuery) -> Result<RunStatus, Failure> {
        run_with_timeout(QUERY_TIMEOUT, self.get_build_status(run)).await
    }

    async fn cancel_run(&self, _: TargetContext<'_>, run: &RunQuery) -> Result<(), Failure> {
        run_with_timeout(QUERY_TIMEOUT, self.cancel_build(run)).await
    }

    async fn check_builder(&self) -> Result<(), Failure> {
        run_with_timeout(QUERY_TIMEOUT, self.check_parameters()).await.map(drop)
    }
}

impl JenkinsTarget<'_> {
    /// Fails unless the job declares every parameter of the target. Jenkins ignores an undeclared
    /// one and builds the branch's tip. Returns whether the job has any parameters.
    async fn check_parameters(&self) -> Result<bool, Failure> {
        let job: JobProperties = self
            .get_fields(self.build_job_url(&[]), "property[parameterDefinitions[name]]")
            .await?
            .parse_json()
            .await?;
        let definitions = job.property.into_iter().flat_map(|property| property.definitions);
        let declared: BTreeSet<_> = definitions.filter_map(|definition| definition.name).collect();
        let undeclared = self.config.parameters.keys().filter(|name| !declared.contains(*name));
        let undeclared: Vec<_> = undeclared.map(String::as_str).collect();
        if undeclared.is_empty() {
            return Ok(!declared.is_empty());
        }
        Err(Failure::refused(format!(
            "the Jenkins job `{}` does not declare the parameter {}, so Jenkins would ignore it: add it to the job as \
             a string parameter, or set `parameters = {{}}` to build the job's own branch",
            self.config.job,
            undeclared.join(", ")
        )))
    }

    async fn trigger_build(&self, payload: &Payload) -> Result<DeployOutcome, Failure> {
        // Each of the two routes refuses the other's kind of job.
        let route = if self.check_parameters().await? { "buildWithParameters" } else { "build" };
        let parameters =
            self.config.parameters.iter().map(|(name, value)| (name, value.render_payload(payload, Escaping::Text)));
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
        let request = self.create_request(Method::POST, self.build_job_url(&[route])).await?;
        let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form);
        let exchange = self.web.execute_request(request, Some(payload)).await?;

        // 201, or 303 if an identical build was waiting. Only the id is taken from the link:
        // its host is Jenkins's own configured URL, which must not be sent the token.
        let location = exchange.response.headers().get(LOCATION).and_then(|location| location.to_str().ok());
        let queue_id: Option<u64> =
            location.and_then(|link| link.rsplit_once("queue/item/")?.1.trim_end_matches('/').parse().ok());
        match queue_id {
            Some(id) => Ok(DeployOutcome::Started(Run { id: RunId::new(id), url: None })),
            None => exchange.require_success().await.map(|_| DeployOutcome::Triggered),
        }
    }

    async fn get_build_status(&self, run: &RunQuery) -> Result<RunStatus, Failure> {
        Ok(match self.locate_run(run).await? {
            RunLocation::Started(Build { building: false, result: Some(result), url, .. }) => {
                RunStatus::Finished(BuildResult::from_run_conclusion(&result, url))
            }
            RunLocation::Started(_) | RunLocation::Queued => RunStatus::Running,
            RunLocation::CancelledInQueue => RunStatus::Finished(BuildResult::from_run_conclusion("cancelled", None)),
            RunLocation::Missing => RunStatus::Missing,
        })
    }

    async fn cancel_build(&self, run: &RunQuery) -> Result<(), Failure> {
        let url = match self.locate_run(run).await? {
            RunLocation::Started(build) => self.build_job_url(&[&build.number.to_string(), "stop"]),
            RunLocation::Queued => {
                append_query_pair(join_url_path(&self.config.url, ["queue", "cancelItem"]), "id", run.id.as_str())
            }
            RunLocation::CancelledInQueue | RunLocation::Missing => return Ok(()),
        };
        let exchange = self.web.execute_request(self.create_request(Method::POST, url).await?.body(""), None).await?;
        // `stop` responds with a redirect to the build's page.
        if exchange.get_status().as_u16() < 400 { Ok(()) } else { Err(exchange.into_failure().await) }
    }

    /// Reads the queue item first. Jenkins deletes it some minutes after the build starts, and then only the
    /// job's list of builds has the run.
    async fn locate_run(&self, run: &RunQuery) -> Result<RunLocation, Failure> {
        let Some(queue_id) = parse_numeric_run_id(&run.id) else { return Ok(RunLocation::Missing) };
        let mut build_number = None;
        if let Some(item) = self.find_queue_item(queue_id, run).await? {
            if item.cancelled {
                return Ok(RunLocation::CancelledInQueue);
            }
            build_number = item.executable.and_then(|executable| executable.number);
            if build_number.is_none() {
                return Ok(RunLocation::Queued);
            }
        }

        let fields = format!("builds[number,queueId,timestamp,building,result,url,{PARAMETER_VALUES}]");
        let exchange = self.get_fields(self.build_job_url(&[]), &fields).await?;
        let min_timestamp = (to_server_time(&exchange, run.started_at) - CLOCK_TOLERANCE).as_millisecond();
        let is_match = |build: &Build| match build_number {
            Some(number) => build.number == number,
            None => {
                build.queue_id.cast_unsigned() == queue_id
                    && build.timestamp >= min_timestamp
                    && self.has_commit(&build.actions, run)
            }
        };
        let job: Option<JobBuilds> = exchange.parse_json_if_found().await?;
        let build = job.and_then(|job| job.builds.into_iter().find(is_match));
        Ok(build.map_or(RunLocation::Missing, RunLocation::Started))
    }

    async fn find_queue_item(&self, queue_id: u64, run: &RunQuery) -> Result<Option<QueueItem>, Failure> {
        let url = join_url_path(&self.config.url, ["queue", "item", &queue_id.to_string()]);
        let fields = format!("task[name],inQueueSince,cancelled,executable[number],{PARAMETER_VALUES}");
        let exchange = self.get_fields(url, &fields).await?;
        let max_timestamp =
            (to_server_time(&exchange, run.started_at) + self.config.timeout + CLOCK_TOLERANCE).as_millisecond();
        let item: Option<QueueItem> = exchange.parse_json_if_found().await?;
        // Jenkins ignores the case of a job's name.
        let job_name = self.config.job.rsplit('/').next().unwrap_or_default();
        Ok(item.filter(|item| {
            let name = item.task.as_ref().and_then(|task| task.name.as_deref());
            name.is_some_and(|name| name.eq_ignore_ascii_case(job_name))
                && item.in_queue_since <= max_timestamp
                && self.has_commit(&item.actions, run)
        }))
    }

    /// Whether `actions` has the deploy's commit in every parameter that the target passes it in.
    fn has_commit(&self, actions: &[Option<Action>], run: &RunQuery) -> bool {
        let Some(payload) = &run.payload else { return true };
        let mut commit_parameters =
            self.config.parameters.iter().filter(|(_, template)| template.uses_variable(Variable::Sha));
        commit_parameters.all(|(name, _)| {
            actions.iter().flatten().flat_map(|action| &action.parameters).any(|parameter| {
                parameter.name == *name
                    && parameter.value.as_str().is_none_or(|value| value.contains(payload.sha.as_str()))
            })
        })
    }

    /// Reads these `fields` of the object at `url`.
    async fn get_fields(&self, url: Url, fields: &str) -> Result<Exchange<'_>, Failure> {
        let url = append_query_pair(join_url_path(&url, ["api", "json"]), "tree", fields);
        self.web.execute_request(self.create_request(Method::GET, url).await?, None).await
    }

    fn build_job_url(&self, path: &[&str]) -> Url {
        let job = self.config.job.split('/').flat_map(|name| ["job", name]);
        join_url_path(&self.config.url, job.chain(path.iter().copied()))
    }

    async fn create_request(&self, method: Method, url: Url) -> Result<RequestBuilder, Failure> {
        let Self { config, web } = self;
        Ok(web.create_request(method, url).basic_auth(&config.user, Some(web.read_secret(&config.token).await?)))
    }
}

/// Converts a time on this machine's clock by the offset that the response's `Date` shows.
fn to_server_time(exchange: &Exchange<'_>, time: Timestamp) -> Timestamp {
    let date = exchange.response.headers().get(DATE).and_then(|date| parse_http_date(date.to_str().ok()?));
    date.and_then(|date| date.checked_sub(Timestamp::now().duration_since(time)).ok()).unwrap_or(time)
}

fn append_query_pair(mut url: Url, name: &str, value: &str) -> Url {
    url.query_pairs_mut().append_pair(name, value);
    url
}
