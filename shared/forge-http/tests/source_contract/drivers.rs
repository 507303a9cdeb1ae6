//! How the contract changes each host.

use headsync_fakes::{Forge, GitHub, GitServer};

use crate::adapter::Adapter;

pub const REPO: &str = "acme/docs";

/// Each method applies to [`REPO`].
pub trait Driver {
    const KIND: &str;

    /// Starts the host, with the repo and one commit on `main`.
    async fn start_host() -> Self;

    fn get_url_and_token(&self) -> (&str, &str);

    /// The host need not have the commit until a branch contains it. `changes` are commands of `git fast-import`.
    fn create_commit(&self, parent: Option<&str>, changes: &str) -> String;

    /// Runs git in a repository that has every commit.
    fn run_git(&self, arguments: &[&str]) -> String;

    /// With `None` the branch is deleted.
    async fn set_branch(&self, branch: &str, sha: Option<&str>);

    /// Creates or moves a lightweight tag. With `None` the tag is deleted.
    async fn set_tag(&self, name: &str, sha: Option<&str>);

    /// Returns the id of the tag's own object.
    async fn set_annotated_tag(&self, name: &str, target: &str) -> String;

    /// Returns false if the host has no renames.
    async fn rename_to(&self, new_name: &str) -> bool;

    fn create_adapter(&self) -> Adapter {
        let (url, token) = self.get_url_and_token();
        Adapter::new(Self::KIND, url, token)
    }
}

pub struct ForgeDriver<F>(pub F);

impl<F: Forge> Driver for ForgeDriver<F> {
    const KIND: &str = F::KIND;

    async fn start_host() -> Self {
        let forge = F::start().await.unwrap();
        forge.create_repo(REPO).await.unwrap();
        Self(forge)
    }

    fn get_url_and_token(&self) -> (&str, &str) {
        (self.0.get_url(), self.0.get_token())
    }

    fn create_commit(&self, parent: Option<&str>, changes: &str) -> String {
        self.0.lock_git().commit(parent, "Change files", changes).unwrap()
    }

    fn run_git(&self, arguments: &[&str]) -> String {
        self.0.lock_git().run(arguments, "").unwrap()
    }

    async fn set_branch(&self, branch: &str, sha: Option<&str>) {
        self.0.move_branch(REPO, branch, sha).await.unwrap();
    }

    async fn set_tag(&self, name: &str, sha: Option<&str>) {
        self.0.move_tag(REPO, name, sha).await.unwrap();
    }

    async fn set_annotated_tag(&self, name: &str, target: &str) -> String {
        let object = self.0.lock_git().create_tag_object(name, target).unwrap();
        self.set_tag(name, Some(&object)).await;
        object
    }

    async fn rename_to(&self, new_name: &str) -> bool {
        self.0.rename_repo(REPO, new_name).await.unwrap();
        true
    }
}

pub struct GitHubDriver {
    github: GitHub,
    repo_id: u64,
}

impl Driver for GitHubDriver {
    const KIND: &str = "github";

    async fn start_host() -> Self {
        let github = GitHub::start().await.unwrap();
        let repo_id = github.create_repo(REPO);
        Self { github, repo_id }
    }

    fn get_url_and_token(&self) -> (&str, &str) {
        (&self.github.url, GitHub::TOKEN)
    }

    fn create_commit(&self, parent: Option<&str>, changes: &str) -> String {
        self.github.state().git.commit(parent, "Change files", changes).unwrap()
    }

    fn run_git(&self, arguments: &[&str]) -> String {
        self.github.state().git.run(arguments, "").unwrap()
    }

    async fn set_branch(&self, branch: &str, sha: Option<&str>) {
        self.github.move_branch(self.repo_id, branch, sha);
    }

    async fn set_tag(&self, name: &str, sha: Option<&str>) {
        match sha {
            Some(sha) => self.github.set_tag(self.repo_id, name, sha),
            None => self.github.delete_tag(self.repo_id, name),
        };
    }

    async fn set_annotated_tag(&self, name: &str, target: &str) -> String {
        self.github.set_annotated_tag(self.repo_id, name, target).unwrap().sha().into()
    }

    async fn rename_to(&self, new_name: &str) -> bool {
        self.github.state().rename_repo(self.repo_id, new_name);
        true
    }
}

pub struct GitDriver(pub GitServer);

impl Driver for GitDriver {
    const KIND: &str = "git";

    async fn start_host() -> Self {
        let server = GitServer::start().await.unwrap();
        server.require_authentication();
        server.create_repo(REPO).unwrap();
        server.push(REPO, "main", "").unwrap();
        Self(server)
    }

    fn get_url_and_token(&self) -> (&str, &str) {
        (&self.0.url, GitServer::TOKEN)
    }

    fn create_commit(&self, parent: Option<&str>, changes: &str) -> String {
        self.0.commit(REPO, parent, changes).unwrap()
    }

    fn run_git(&self, arguments: &[&str]) -> String {
        self.0.run_git(REPO, arguments, "").unwrap()
    }

    async fn set_branch(&self, branch: &str, sha: Option<&str>) {
        match sha {
            Some(sha) => self.0.set_branch(REPO, branch, sha).unwrap(),
            None => self.0.delete_branch(REPO, branch).unwrap(),
        }
    }

    async fn set_tag(&self, name: &str, sha: Option<&str>) {
        match sha {
            Some(sha) => self.0.set_tag(REPO, name, sha).unwrap(),
            None => self.0.delete_tag(REPO, name).unwrap(),
        }
    }

    async fn set_annotated_tag(&self, name: &str, target: &str) -> String {
        self.0.set_annotated_tag(REPO, name, target).unwrap();
        self.run_git(&["rev-parse", &format!("refs/tags/{name}")])
    }

    async fn rename_to(&self, _: &str) -> bool {
        false
    }
}
