//! The scenario that runs on every kind of source, under `serve` and on the stack.

use headsync_fakes::{Forge, Request, format_file_change, wait_until};
use serde_json::{Value, json};

use crate::archives::download_index_file;
use crate::harness::{Project, TIMEOUT};
use crate::sources::remote::{ForgeRemote, REPO, Remote, WEBHOOK_SECRET, prepare_source_table};

/// Forwards each push webhook of a forge to the builder. `URL` is the builder's URL.
const RULES: &str = "X-Gitea-Event: push\nPOST URL/open/rule\n\n\
                     X-Gitlab-Event: Push Hook\nPOST URL/open/rule\n\n\
                     otherwise DROP";

/// Returns the keys of `site` that [`Scenario::verify_forge_features`] requires.
pub fn format_forge_keys(project: &Project) -> String {
    let target = format!("kind = 'http', url = '{}', secret.env = 'DEPLOY_SECRET'", project.builder.url);
    format!("previews = true\nreport.as = 'status'\ntarget = {{ {target}, archive = true }}")
}

/// Writes the configuration. No sweep is scheduled, so only a webhook or `headsync sweep` finds a push.
pub fn write_config(project: &Project, tables: &str) {
    project.write_file("webhooks.rules", &RULES.replace("URL", &project.builder.url));
    project.write_config(&format!(
        "[reconcile]\ninterval = '1h'\nfast_polling = false\n[router]\nrules = 'webhooks.rules'\n{tables}"
    ));
}

/// A source with three sites on one repo. Their names start with the source's kind.
pub struct Scenario<R> {
    pub remote: R,
    pub source: String,
    /// Deploys every push.
    pub site: String,
    /// Deploys the pushes that change `docs/`.
    filtered_site: String,
    /// Syncs each file in `pages/` as an entity.
    entity_site: String,
    first_sha: String,
}

impl<R: Remote> Scenario<R> {
    pub async fn new(remote: R) -> Self {
        let files = ["docs/a.md", "pages/a.md"].map(|path| format_file_change(path, "First"));
        let first_sha = remote.push_changes(&files.concat()).await;
        let [source, site, filtered_site, entity_site] =
            ["host", "all", "docs", "pages"].map(|suffix| format!("{}-{suffix}", R::KIND));
        Self { remote, source, site, filtered_site, entity_site, first_sha }
    }

    /// Writes the source's secrets to files, and returns its table and those of its sites. `keys` is added to `site`.
    pub fn prepare_tables(&self, project: &Project, keys: &str) -> String {
        let source = &self.source;
        let sites = [
            (&self.site, keys),
            (&self.filtered_site, "paths = ['docs/**']"),
            (&self.entity_site, "entity = [{ kind = 'page', paths = ['pages/{page}.md'] }]"),
        ];
        let format_site =
            |(site, keys): (&String, &str)| project.format_site(site, REPO, &format!("source = '{source}'\n{keys}"));
        prepare_source_table(project, source, &self.remote) + &sites.map(format_site).concat()
    }

    pub fn get_webhook_url(&self, project: &Project) -> String {
        project.get_inbound_url(&format!("/sources/{}", self.source))
    }

    /// Waits until each site has deployed or skipped `sha`.
    pub async fn wait_for_sites(&self, project: &Project, sha: &str) {
        project.wait_until_live(&self.site, sha).await;
        for site in [&self.filtered_site, &self.entity_site] {
            project.wait_for_row(site, |row| row["state"] == "live" && row["head"] == sha).await;
        }
    }

    /// Waits for the first deploys, and then adds the webhook.
    pub async fn wait_for_first_sight(&mut self, project: &Project) {
        self.wait_for_sites(project, &self.first_sha).await;
        self.remote.set_webhook_url(Some(&self.get_webhook_url(project))).await;
    }

    /// Verifies pushes, a rewind, a lost webhook, and an outage and a restart of the host.
    pub async fn verify_pushes(&mut self, project: &Project) {
        self.wait_for_first_sight(project).await;
        let first_sha = self.first_sha.clone();
        let webhook_url = self.get_webhook_url(project);
        let request = reqwest::Client::new().post(&webhook_url).json(&json!({}));
        assert_eq!(request.bearer_auth("wrong").send().await.unwrap().status(), 401);

        let pages_sha = self.remote.push_changes("R pages/a.md pages/b.md\n").await;
        self.wait_for_sites(project, &pages_sha).await;
        let docs_sha = self.remote.push_changes(&format_file_change("docs/a.md", "Second")).await;
        self.wait_for_sites(project, &docs_sha).await;

        // Gitea's comparison of these commits is empty, although both filtered sites have changes.
        self.remote.force_push(&first_sha).await;
        self.wait_for_sites(project, &first_sha).await;

        self.remote.set_webhook_url(None).await;
        let lost_sha = self.remote.push_changes(&format_file_change("index.md", "Lost")).await;
        project.run_command("sweep").await;
        self.wait_for_sites(project, &lost_sha).await;
        assert!(list_forwarded_pushes(project, &lost_sha).is_empty());

        self.remote.stop_host().await;
        project.assert_fails("sweep", &self.source).await;
        let row = project.run_json(&format!("status {}", self.site)).await[0].take();
        assert_eq!([&row["source"], &row["head"], &row["live"]], [&self.source, &lost_sha, &lost_sha]);
        self.remote.restart_host().await;
        self.remote.set_webhook_url(Some(&webhook_url)).await;
        let last_sha = self.remote.push_changes(&format_file_change("index.md", "Restarted")).await;
        self.wait_for_sites(project, &last_sha).await;

        let shas = [&first_sha, &pages_sha, &docs_sha, &first_sha, &lost_sha, &last_sha];
        assert_eq!(list_deployed_shas(project, &self.site), shas.map(String::as_str));
        assert_eq!(list_deployed_shas(project, &self.filtered_site), [&*first_sha, &docs_sha, &first_sha]);
        assert_eq!(
            list_entity_actions(project, &self.entity_site),
            [vec!["upsert a"], vec!["delete a", "upsert b"], vec!["delete b", "upsert a"]]
        );
        for Request { payload, .. } in project.get_site_requests(&self.site) {
            assert_eq!([&payload["source"], &payload["repo"]], [&*self.source, REPO]);
        }
    }

    pub async fn assert_no_secret_is_stored(&self, project: &Project) {
        let text = project.export_store().await + &project.read_file("log");
        assert!(text.contains(&self.site));
        assert!(!text.contains(self.remote.get_token()) && !text.contains(WEBHOOK_SECRET));
    }
}

impl<F: Forge> Scenario<ForgeRemote<F>> {
    /// Verifies a commit status, an archive, a rule, a repeated and a forged delivery, a preview and a rename.
    pub async fn verify_forge_features(&self, project: &Project) {
        let forge = &self.remote.forge;
        let head_sha = forge.get_branch(REPO, "main").await.unwrap().unwrap();
        let context = format!("headsync/{}", self.site);
        let find_success = async || {
            forge.get_statuses(REPO, &head_sha).await.unwrap().remove(&context).filter(|state| state == "success")
        };
        wait_until("the commit status", TIMEOUT, find_success).await.unwrap();

        assert_eq!(read_archived_index(project, &head_sha).await, "Restarted");
        self.verify_redelivery(project, &head_sha).await;
        self.verify_preview(project).await;

        let new_name = "acme/manual";
        forge.rename_repo(REPO, new_name).await.unwrap();
        let sha = forge.push(new_name, "main", "Renamed").await.unwrap();
        self.wait_for_sites(project, &sha).await;
        for value in [project.wait_for_deploy(&sha).await.payload, project.wait_for_state(&self.site, "live").await] {
            assert_eq!([&value["repo"], &value["repo_id"]], [&json!(new_name), &json!(self.remote.repo_id)]);
        }

        wait_for_forwarded_push(project, &sha).await;
        assert_eq!(list_forwarded_pushes(project, &head_sha).len(), 1, "a repeated delivery reached the rules");
    }

    /// Sends the forge's webhook for `sha` again, as the rule forwarded it.
    async fn verify_redelivery(&self, project: &Project, sha: &str) {
        let webhook = wait_for_forwarded_push(project, sha).await;
        assert!(webhook.headers.values().all(|value| value != WEBHOOK_SECRET), "the rule forwarded the secret");
        let mut headers = webhook.headers.clone();
        headers.remove("host");
        headers.remove("content-length");
        if F::KIND == "gitlab" {
            // A rule's request has its own `Idempotency-Key`, which is also GitLab's header for the delivery id.
            let newest_event = project.run_json("event list").await[0].take();
            headers.insert("idempotency-key", newest_event["delivery"].as_str().unwrap().parse().unwrap());
        }
        // Gitea signs the body, and GitLab sends the secret itself.
        let send_webhook = async |body: Vec<u8>, gitlab_token: &str| {
            let request = reqwest::Client::new().post(self.get_webhook_url(project)).headers(headers.clone());
            request.header("x-gitlab-token", gitlab_token).body(body).send().await.unwrap().status()
        };
        assert_eq!(send_webhook([&webhook.body[..], b" "].concat(), "wrong").await, 401);
        assert_eq!(send_webhook(webhook.body.to_vec(), WEBHOOK_SECRET).await, 200);
    }

    async fn verify_preview(&self, project: &Project) {
        let forge = &self.remote.forge;
        let opened_sha = forge.push(REPO, "topic", "Propose").await.unwrap();
        let number = forge.open_pull(REPO, "topic").await.unwrap();
        let wait_for_preview = async |sha: &str| {
            project.wait_for_row(&self.site, |row| row["pull_request"] == number && row["live"] == sha).await;
        };
        wait_for_preview(&opened_sha).await;
        let revised_sha = forge.push(REPO, "topic", "Revise").await.unwrap();
        wait_for_preview(&revised_sha).await;
        forge.close_pull(REPO, number).await.unwrap();

        let get_preview_payloads = async || {
            let payloads = project.get_site_requests(&self.site).into_iter().map(|request| request.payload);
            let payloads: Vec<_> = payloads.filter(|payload| payload["pull_request"] == number).collect();
            (payloads.last()?["type"] == "teardown").then_some(payloads)
        };
        let payloads = wait_until("the teardown", TIMEOUT, get_preview_payloads).await.unwrap();
        let get_fields = |payload: &Value| json!([payload["type"], payload["sha"], payload["branch"]]);
        assert_eq!(
            Value::from_iter(payloads.iter().map(get_fields)),
            json!([
                ["deploy", opened_sha, "topic"],
                ["deploy", revised_sha, "topic"],
                ["teardown", revised_sha, "topic"]
            ])
        );
        // The builder fetches this ref, so it must be the one that the forge has.
        let directory = if F::KIND == "gitlab" { "merge-requests" } else { "pull" };
        assert_eq!(payloads[0]["ref"], format!("refs/{directory}/{number}/head"));
    }
}

/// Downloads the archive of the deploy of `sha`, and returns its `index.md`.
async fn read_archived_index(project: &Project, sha: &str) -> String {
    let mut payloads = project.builder.requests().into_iter().map(|request| request.payload);
    let payload = payloads.find(|payload| payload["sha"] == sha && payload["archive_url"].is_string());
    let archive_url = payload.unwrap()["archive_url"].take();
    // Only AWS resolves the host name of the admin function's URL.
    let (_, path) = archive_url.as_str().unwrap().split_once("/archives/").unwrap();
    download_index_file(&format!("{}/archives/{path}", project.url.trim_end_matches('/'))).await
}

pub fn list_deployed_shas(project: &Project, site: &str) -> Vec<String> {
    project.get_site_requests(site).iter().map(|request| request.sha().to_owned()).collect()
}

/// Returns the actions of each sync. They are sorted, because the requests of one sync are concurrent.
fn list_entity_actions(project: &Project, site: &str) -> Vec<Vec<String>> {
    let format_action = |request: &Request| {
        let entity = &request.payload["entity"];
        format!("{} {}", entity["action"].as_str().unwrap(), entity["keys"]["page"].as_str().unwrap())
    };
    let requests = project.get_site_requests(site);
    let syncs = requests.chunk_by(|left, right| left.payload["sequence"] == right.payload["sequence"]);
    let mut actions: Vec<Vec<_>> = syncs.map(|sync| sync.iter().map(format_action).collect()).collect();
    for sync_actions in &mut actions {
        sync_actions.sort();
    }
    actions
}

fn list_forwarded_pushes(project: &Project, sha: &str) -> Vec<Request> {
    let requests = project.builder.requests().into_iter();
    requests.filter(|request| request.uri.path() == "/open/rule" && request.payload["after"] == sha).collect()
}

pub async fn wait_for_forwarded_push(project: &Project, sha: &str) -> Request {
    let result = wait_until("the rule's request", TIMEOUT, async || list_forwarded_pushes(project, sha).pop()).await;
    result.unwrap_or_else(|error| panic!("{error}\n{}", project.read_file("log")))
}
