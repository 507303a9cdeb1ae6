//! One site, with the production adapters and a mock of AWS.

use std::sync::Arc;

use async_trait::async_trait;
use aws_config::{Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use headsync_aws_api::AwsClient;
use headsync_aws_targets::AwsTargets;
use headsync_config::{Secret, Site};
use headsync_fakes::AwsMock;
use headsync_model::{BuildResult, Failure, Payload, Run, RunStatus, SystemClock, ThreadRandom};
use headsync_secrets::{LocalSecrets, OwnKey, Secrets};
use headsync_source::{ApiCallError, InstallationClient, Repo};
use headsync_sqlite::SqliteStore;
use headsync_storage::{Lease, RecordStore};
use headsync_targets::{
    DeployOutcome, InstallationClientProvider, RunQuery, Target, TargetAdapter, TargetContext, TargetFactory,
};
use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const SHA: &str = "b7e23ec29af22b0b4e41da31e868d57226121c84";
pub const OTHER_SHA: &str = "0123456789012345678901234567890123456789";
pub const DEPLOY_ID: &str = "7-12-9f3a5c0e1b7d2a46";
pub const BRANCH: &str = "release/é$(x)\"&#%";
pub const SESSION_TOKEN: &str = "canary-session-token";
pub const CALLBACK_URL: &str = "https://headsync.example/callbacks/docs/7/canary-callback-token";

struct NoClients;

#[async_trait]
impl InstallationClientProvider for NoClients {
    async fn open_client(&self) -> Result<(InstallationClient<'_>, Repo), ApiCallError> {
        unreachable!("the CLI's tests cover the read of a branch's head")
    }
}

pub struct Fixture {
    pub mock: AwsMock,
    pub adapter: TargetAdapter,
    pub site: Site,
    pub payload: Payload,
    records: RecordStore,
    _directory: TempDir,
}

impl Fixture {
    /// `target_keys` is the TOML of `[target]`, in which `MOCK_URL` stands for the mock's URL.
    pub fn new(target_keys: &str) -> Self {
        let mock = AwsMock::start();
        let credentials = Credentials::new("test", "test", Some(SESSION_TOKEN.into()), None, "test");
        let config = SdkConfig::builder().endpoint_url(&mock.url).region(Region::from_static("us-east-1"));
        let config = config.credentials_provider(SharedCredentialsProvider::new(credentials)).build();
        let aws = Arc::new(AwsTargets::new(AwsClient::from_config(config)));

        let directory = TempDir::new().unwrap();
        let create_source = || LocalSecrets { base_directory: directory.path().into() };
        let adapter = TargetAdapter::new(Secrets::new(create_source()), aws, None).unwrap();
        let store = Arc::new(SqliteStore::open(directory.path()).unwrap());
        let keyring = Arc::new(OwnKey::new(create_source(), Secret::File("key".into())));
        let records = RecordStore::new(store, keyring, Arc::new(SystemClock), Arc::new(ThreadRandom));

        let site = parse_site(&format!("[target]\n{}", target_keys.replace("MOCK_URL", &mock.url))).unwrap();
        let payload = json!({
            "type": "deploy", "id": DEPLOY_ID, "site": "docs", "repo": "acme/docs", "repo_id": 7,
            "ref": format!("refs/heads/{BRANCH}"), "sha": SHA, "previous_sha": null, "sequence": 12,
            "reason": "webhook", "pull_request": null, "callback_url": CALLBACK_URL,
        });
        Self { mock, adapter, site, payload: serde_json::from_value(payload).unwrap(), records, _directory: directory }
    }

    pub async fn set_output(&self, operation: &str, output: Value) {
        self.mock.set_responses(operation, [create_output(output)]).await;
    }

    pub async fn set_error(&self, operation: &str, code: &str) {
        self.mock.set_responses(operation, [create_error(code)]).await;
    }

    pub async fn start_deploy(&self) -> Result<DeployOutcome, Failure> {
        let lease = Lease::new(1, self.site.target.get_timeout(), Timestamp::now());
        self.require_valid_requests(self.create_target().start_deploy(self.get_context(), &self.payload, lease)).await
    }

    pub async fn start_run(&self) -> Run {
        let DeployOutcome::Started(run) = self.start_deploy().await.unwrap() else { panic!("no run was started") };
        run
    }

    /// The query has no payload, like that of an orphaned run.
    pub async fn get_run_status(&self, run: &Run) -> Result<RunStatus, Failure> {
        self.require_valid_requests(self.create_target().get_run_status(self.get_context(), &create_query(run))).await
    }

    pub async fn get_build_result(&self, run: &Run) -> BuildResult {
        let RunStatus::Finished(result) = self.get_run_status(run).await.unwrap() else { panic!("no result") };
        result
    }

    pub async fn cancel_run(&self, run: &Run) {
        let query = create_query(run);
        self.require_valid_requests(self.create_target().cancel_run(self.get_context(), &query)).await.unwrap();
    }

    pub async fn check_builder(&self) -> Result<(), String> {
        self.require_valid_requests(self.adapter.check_builder(&self.site.target)).await
    }

    /// Asserts that each of `error_codes` from `operation` defers the deploy.
    pub async fn assert_deferred_by(&self, operation: &str, error_codes: &[&str]) {
        for code in error_codes {
            self.set_error(operation, code).await;
            let failure = self.start_deploy().await.unwrap_err();
            assert!(failure.is_deferred() && failure.error.contains(code), "{failure:?}");
        }
    }

    /// Returns `field` of each request to `operation`.
    pub async fn list_input_fields(&self, operation: &str, field: &str) -> Vec<Value> {
        self.mock.list_inputs(operation).await.iter().map(|input| input[field].clone()).collect()
    }

    async fn require_valid_requests<T>(&self, call: impl Future<Output = T>) -> T {
        let result = call.await;
        self.mock.list_requests().await;
        result
    }

    fn create_target(&self) -> Box<dyn Target + '_> {
        self.adapter.create_target(&self.site.target)
    }

    fn get_context(&self) -> TargetContext<'_> {
        TargetContext { site: &self.site, records: &self.records, clients: &NoClients }
    }
}

pub fn parse_site(keys: &str) -> Result<Site, String> {
    Site::parse(&format!("name = 'docs'\nrepo = 'acme/docs'\n{keys}")).map_err(|error| error.to_string())
}

pub fn create_output(output: Value) -> Value {
    json!({ "output": output })
}

pub fn create_error(code: &str) -> Value {
    json!({ "error": code })
}

pub fn create_lost_response() -> Value {
    json!({ "disconnect": true })
}

pub fn create_success() -> RunStatus {
    RunStatus::Finished(BuildResult::from_run_conclusion("success", None))
}

fn create_query(run: &Run) -> RunQuery {
    RunQuery { id: run.id.clone(), payload: None, started_at: Timestamp::now() }
}
