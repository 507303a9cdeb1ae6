//! One repo on a git host, with the operations that every kind of source has.

use headsync_fakes::{Forge, GitServer};

use crate::harness::Project;

pub const REPO: &str = "acme/docs";
pub const WEBHOOK_SECRET: &str = "canary-source-webhook-secret";

pub trait Remote {
    /// The source's `kind`.
    const KIND: &str;
    /// The keys of `[[source]]` other than its name, kind and secrets.
    fn format_source_keys(&self) -> String;
    fn get_token(&self) -> &str;
    /// Commits to `main`, and returns the commit. `changes` are `git fast-import`'s commands for files.
    async fn push_changes(&self, changes: &str) -> String;
    async fn force_push(&self, sha: &str);
    /// Creates or moves an annotated tag, or with `None` deletes it.
    async fn move_tag(&self, name: &str, sha: Option<&str>);
    /// With `None`, the webhook of each later push is lost.
    async fn set_webhook_url(&mut self, url: Option<&str>);
    async fn stop_host(&mut self);
    async fn restart_host(&mut self);
}

/// Writes the secrets of `remote` to files, and returns the table of a source with the name `source`.
pub fn prepare_source_table<R: Remote>(project: &Project, source: &str, remote: &R) -> String {
    project.write_file(&format!("{source}-token"), remote.get_token());
    project.write_file(&format!("{source}-secret"), WEBHOOK_SECRET);
    format!(
        "[[source]]\nname = '{source}'\nkind = '{}'\n{}\n\
         token.file = '{source}-token'\nwebhook_secret.file = '{source}-secret'\n",
        R::KIND,
        remote.format_source_keys()
    )
}

pub struct ForgeRemote<F> {
    pub forge: F,
    /// The forge's own id of the repo.
    pub repo_id: u64,
    hook_id: Option<u64>,
}

impl<F: Forge> ForgeRemote<F> {
    pub async fn start() -> Self {
        let forge = F::start().await.unwrap();
        let repo_id = forge.create_repo(REPO).await.unwrap();
        Self { forge, repo_id, hook_id: None }
    }
}

impl<F: Forge> Remote for ForgeRemote<F> {
    const KIND: &str = F::KIND;

    fn format_source_keys(&self) -> String {
        format!("url = '{}'", self.forge.get_url())
    }

    fn get_token(&self) -> &str {
        self.forge.get_token()
    }

    async fn push_changes(&self, changes: &str) -> String {
        self.forge.push_changes(REPO, "main", "Edit", changes).await.unwrap()
    }

    async fn force_push(&self, sha: &str) {
        self.forge.move_branch(REPO, "main", Some(sha)).await.unwrap();
    }

    async fn move_tag(&self, name: &str, sha: Option<&str>) {
        match sha {
            Some(sha) => self.forge.set_annotated_tag(REPO, name, sha).await.unwrap(),
            None => self.forge.move_tag(REPO, name, None).await.unwrap(),
        }
    }

    async fn set_webhook_url(&mut self, url: Option<&str>) {
        if let Some(hook_id) = self.hook_id.take() {
            self.forge.remove_webhook(REPO, hook_id).await.unwrap();
        }
        if let Some(url) = url {
            self.hook_id = Some(self.forge.add_webhook(REPO, url, WEBHOOK_SECRET).await.unwrap());
        }
    }

    async fn stop_host(&mut self) {
        self.forge.stop().await.unwrap();
    }

    async fn restart_host(&mut self) {
        self.forge.restart().await.unwrap();
    }
}

/// A private repo behind `git http-backend`.
pub struct GitRemote {
    server: GitServer,
    webhook_url: Option<String>,
}

impl GitRemote {
    pub async fn start() -> Self {
        let server = GitServer::start().await.unwrap();
        server.require_authentication();
        server.create_repo(REPO).unwrap();
        Self { server, webhook_url: None }
    }

    /// Sends the request that a `post-receive` hook would send.
    async fn send_webhook(&self) {
        if let Some(url) = &self.webhook_url {
            let request = reqwest::Client::new().post(format!("{url}?repo={REPO}")).bearer_auth(WEBHOOK_SECRET);
            assert_eq!(request.send().await.unwrap().status(), 202);
        }
    }
}

impl Remote for GitRemote {
    const KIND: &str = "git";

    fn format_source_keys(&self) -> String {
        format!("url = '{}'\nusername = '{}'", self.server.url, GitServer::USERNAME)
    }

    fn get_token(&self) -> &str {
        GitServer::TOKEN
    }

    async fn push_changes(&self, changes: &str) -> String {
        let sha = self.server.push(REPO, "main", changes).unwrap();
        self.send_webhook().await;
        sha
    }

    async fn force_push(&self, sha: &str) {
        self.server.set_branch(REPO, "main", sha).unwrap();
        self.send_webhook().await;
    }

    async fn move_tag(&self, name: &str, sha: Option<&str>) {
        match sha {
            Some(sha) => self.server.set_annotated_tag(REPO, name, sha).unwrap(),
            None => self.server.delete_tag(REPO, name).unwrap(),
        }
        self.send_webhook().await;
    }

    async fn set_webhook_url(&mut self, url: Option<&str>) {
        self.webhook_url = url.map(String::from);
    }

    async fn stop_host(&mut self) {
        self.server.stop().await;
    }

    async fn restart_host(&mut self) {
        self.server.restart().await.unwrap();
    }
}
