//! One site, with the production adapter and its secret files.

use std::sync::Arc;

use async_trait::async_trait;
use headsync_config::{EventBridgeTarget, Secret, Sigv4Service, Site};
use headsync_fakes::{Builder, Ci};
use headsync_model::{Failure, Payload, RunStatus, SystemClock, ThreadRandom};
use headsync_secrets::{LocalSecrets, OwnKey, Secrets};
use headsync_source::{ApiCallError, InstallationClient, Repo};
use headsync_sqlite::SqliteStore;
use headsync_storage::{Lease, RecordStore};
use headsync_targets::{
    AwsServices, AwsTargetConfig, DeployOutcome, InstallationClientProvider, RunQuery, Target, TargetAdapter,
    TargetContext, TargetFactory,
};
use jiff::Timestamp;
use reqwest::Method;
use reqwest::header::HeaderMap;
use serde_json::json;
use tempfile::TempDir;
use url::Url;

/// Has characters that are special to a shell, JSON, XML, a URL and GitLab.
pub const SPECIAL_REF: &str = "refs/heads/$(touch${IFS}pwned)\"'<&#é%/$CI_JOB_TOKEN";

struct NoAws;

#[async_trait]
impl AwsServices for NoAws {
    async fn verify_bus(&self, _: &str) -> Result<(), Failure> {
        Err(Failure::refused("no such bus"))
    }

    async fn put_event(&self, target: &EventBridgeTarget, _: &str, _: String) -> Result<(), Failure> {
        self.verify_bus(&target.bus).await
    }

    async fn sign_request(
        &self,
        _: Sigv4Service,
        _: &Method,
        _: &Url,
        _: &mut HeaderMap,
        _: &[u8],
    ) -> Result<(), Failure> {
        unreachable!("`sigv4` is tested in headsync-aws-targets")
    }

    fn create_throttling_failure(&self, failure: Failure) -> Failure {
        failure
    }

    fn create_target<'a>(&'a self, _: AwsTargetConfig<'a>, _: &'a Secrets) -> Box<dyn Target + 'a> {
        unreachable!("the kinds on AWS are tested in headsync-aws-targets")
    }
}

struct NoClients;

#[async_trait]
impl InstallationClientProvider for NoClients {
    async fn open_client(&self) -> Result<(InstallationClient<'_>, Repo), ApiCallError> {
        unreachable!("the kinds on GitHub are tested in the simulator")
    }
}

pub struct Fixture {
    pub adapter: TargetAdapter,
    pub site: Site,
    pub payload: Payload,
    records: RecordStore,
    directory: TempDir,
}

impl Fixture {
    /// `target_keys` is the TOML of `[target]`. It can refer to the secret files `secret` and `ci`.
    pub fn new(target_keys: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let create_source = || LocalSecrets { base_directory: directory.path().into() };
        let adapter = TargetAdapter::new(Secrets::new(create_source()), Arc::new(NoAws), None);
        let site = Site::parse(&format!("name = 'docs'\nrepo = 'acme/docs'\n[target]\n{target_keys}")).unwrap();
        let payload = json!({
            "type": "deploy", "id": "key", "site": "docs", "repo": "acme/docs", "repo_id": 7, "ref": SPECIAL_REF,
            "sha": "a".repeat(40), "previous_sha": null, "sequence": 12, "reason": "webhook", "pull_request": null,
        });
        let store = Arc::new(SqliteStore::open(directory.path()).unwrap());
        let keyring = Arc::new(OwnKey::new(create_source(), Secret::File("secret".into())));
        let records = RecordStore::new(store, keyring, Arc::new(SystemClock), Arc::new(ThreadRandom));
        let fixture = Self {
            adapter: adapter.unwrap(),
            site,
            payload: serde_json::from_value(payload).unwrap(),
            records,
            directory,
        };
        fixture.write_secret("secret", Builder::SECRET);
        fixture.write_secret("ci", Ci::TOKEN);
        fixture
    }

    pub fn write_secret(&self, file_name: &str, value: &str) {
        std::fs::write(self.directory.path().join(file_name), value).unwrap();
    }

    pub async fn start_deploy(&self) -> Result<DeployOutcome, Failure> {
        self.start_deploy_with_lease(Lease::new(1, self.site.target.get_timeout(), Timestamp::now())).await
    }

    pub async fn start_deploy_with_lease(&self, lease: Lease) -> Result<DeployOutcome, Failure> {
        self.adapter.create_target(&self.site.target).start_deploy(self.get_context(), &self.payload, lease).await
    }

    pub async fn start_run(&self) -> RunQuery {
        let started_at = Timestamp::now();
        let DeployOutcome::Started(run) = self.start_deploy().await.unwrap() else {
            panic!("the deploy started no run")
        };
        RunQuery { id: run.id, payload: Some(Box::new(self.payload.clone())), started_at }
    }

    pub async fn get_run_status(&self, run: &RunQuery) -> RunStatus {
        self.adapter.create_target(&self.site.target).get_run_status(self.get_context(), run).await.unwrap()
    }

    pub async fn cancel_run(&self, run: &RunQuery) {
        self.adapter.create_target(&self.site.target).cancel_run(self.get_context(), run).await.unwrap();
    }

    fn get_context(&self) -> TargetContext<'_> {
        TargetContext { site: &self.site, records: &self.records, clients: &NoClients }
    }
}

pub async fn start_deploy(target_keys: &str) -> Result<DeployOutcome, Failure> {
    Fixture::new(target_keys).start_deploy().await
}

/// The fake's run id is an index into its list of jobs.
pub fn get_job_index(run: &RunQuery) -> usize {
    run.id.as_str().parse().unwrap()
}

pub fn format_gitlab_target(ci: &Ci, keys: &str) -> String {
    format!(
        "kind = 'gitlab'\nurl = '{}'\nproject = 'web/docs'\ntrigger_token.file = 'ci'\napi_token.file = 'ci'\n{keys}",
        ci.url
    )
}

pub fn format_jenkins_target(ci: &Ci, keys: &str) -> String {
    format!(
        "kind = 'jenkins'\nurl = '{}/jenkins'\njob = 'web/docs'\nuser = 'deployer'\ntoken.file = 'ci'\n{keys}",
        ci.url
    )
}
