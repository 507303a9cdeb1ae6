//! `headsync demo`: a real server between a fake GitHub and a fake builder. Each result is verified before it is printed.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use headsync_app::{SiteState, SiteStatus};
use headsync_fakes::{Builder, GitHub, Request, wait_until};
use headsync_server::{RecoveryOptions, Server, ServerOptions};
use reqwest::Method;
use tempfile::TempDir;

use crate::client::AdminClient;
use crate::output::{abbreviate_sha, print_line};

const TIMEOUT: Duration = Duration::from_secs(6);
const ADMIN_TOKEN: &str = "demo";

#[derive(clap::Args)]
pub struct Args {
    /// Keep the server running afterwards, so that you can open its status page
    #[arg(long)]
    keep: bool,
}

struct Demo {
    github: GitHub,
    builder: Builder,
    admin: AdminClient,
    docs_repo_id: u64,
    shop_repo_id: u64,
}

pub async fn run_demo(args: Args) -> Result<()> {
    let github = GitHub::start().await?;
    let builder = Builder::start().await?;
    let docs_repo_id = github.create_repo("acme/docs");
    let shop_repo_id = github.create_repo("acme/shop");
    github.set_check_run(shop_repo_id, &github.first_commit, "build", "success");
    let directory = TempDir::new()?;
    let server = start_server(&directory, &github, &builder).await?;
    let url = format!("http://{}", server.address);
    github.state().hook_url = format!("{url}/github");
    print_line(format!("headsync is serving at {url}, between a fake GitHub and a fake builder."))?;

    let admin = AdminClient::new(url.parse()?, ADMIN_TOKEN)?;
    let demo = Demo { github, builder, admin, docs_repo_id, shop_repo_id };
    let first_commit = &demo.github.first_commit;
    for site in ["docs", "shop"] {
        demo.wait_until_live(site, first_commit, 0).await?;
    }
    print_line(format!("The site `docs` follows acme/docs, and is live at {}.", abbreviate_sha(first_commit)))?;
    demo.show_debouncing().await?;
    demo.show_lost_webhook().await?;
    demo.show_retries().await?;
    demo.show_blocked_push().await?;
    demo.show_rollback().await?;
    print_line("\nAll five happened as described. `headsync init` sets up a repo of your own.")?;
    if args.keep {
        print_line(format!("The status page is at {url}/, and its token is `{ADMIN_TOKEN}`. Ctrl-C ends it."))?;
        tokio::signal::ctrl_c().await?;
    }
    server.stop().await;
    Ok(())
}

async fn start_server(directory: &TempDir, github: &GitHub, builder: &Builder) -> Result<Server> {
    let secrets = [
        ("token", GitHub::TOKEN),
        ("webhook", GitHub::WEBHOOK_SECRET),
        ("deploy", Builder::SECRET),
        ("admin", ADMIN_TOKEN),
    ];
    for (name, value) in secrets {
        std::fs::write(directory.path().join(name), value)?;
    }
    let config_path = directory.path().join("headsync.toml");
    std::fs::write(&config_path, format!(include_str!("demo.toml"), github = github.url, builder = builder.url))?;
    let options = ServerOptions {
        config_path,
        data_directory: directory.path().join("data"),
        listen_address: "127.0.0.1:0".into(),
        recovery: RecoveryOptions::default(),
    };
    Server::start(&options).await
}

impl Demo {
    async fn show_debouncing(&self) -> Result<()> {
        print_line("\n1. Ten quick pushes")?;
        let first_index = self.builder.requests().len();
        let mut head = String::new();
        for number in 1..=10 {
            head = self.push_and_deliver(self.docs_repo_id, &format!("Edit {number}")).await?;
        }
        print_line(format!("   Ten webhooks were stored. The last was for {}.", abbreviate_sha(&head)))?;
        let requests = self.wait_until_live("docs", &head, first_index).await?;
        ensure!(requests.len() == 1, "ten pushes made {} deploys, not one", requests.len());
        print_line(format!("   The builder got one signed deploy, of {}.", abbreviate_sha(&head)))
    }

    async fn show_lost_webhook(&self) -> Result<()> {
        print_line("\n2. A push whose webhook is lost")?;
        let first_index = self.builder.requests().len();
        let pushed_at = Instant::now();
        let push = self.github.push(self.docs_repo_id, "main", "Fix the pricing page")?;
        print_line(format!("   Pushed {}, and dropped its webhook.", abbreviate_sha(push.sha())))?;
        let requests = self.wait_until_live("docs", push.sha(), first_index).await?;
        ensure!(
            matches!(&requests[..], [request] if request.payload["reason"] == "reconciler"),
            "the reconciler did not find the push"
        );
        print_line(format!("   The reconciler found it. It was live {:.1?} after the push.", pushed_at.elapsed()))
    }

    async fn show_retries(&self) -> Result<()> {
        print_line("\n3. A builder that is down")?;
        let first_index = self.builder.requests().len();
        self.builder.set_response(503, &[]);
        let head = self.push_and_deliver(self.docs_repo_id, "Add a launch post").await?;
        let has_two_attempts = async || (self.builder.requests().len() >= first_index + 2).then_some(());
        wait_until("two failed attempts", TIMEOUT, has_two_attempts).await?;
        print_line(format!("   Two attempts at {} were answered 503. The builder comes back.", abbreviate_sha(&head)))?;
        self.builder.set_response(200, &[]);

        let requests = self.wait_until_live("docs", &head, first_index).await?;
        let is_repeat = |request: &Request| {
            request.body == requests[0].body && request.get_header("idempotency-key") == requests[0].payload["id"]
        };
        let attempt_count = requests.len();
        ensure!(attempt_count > 2 && requests.iter().all(is_repeat), "the retries differed from the first attempt");
        print_line(format!(
            "   Attempt {attempt_count} went live, with the same body and Idempotency-Key as the first."
        ))
    }

    async fn show_blocked_push(&self) -> Result<()> {
        print_line("\n4. A push to `shop`, which requires the check \"build\"")?;
        let first_index = self.builder.requests().len();
        let head = self.push_and_deliver(self.shop_repo_id, "Redesign the checkout").await?;
        self.github.deliver(&self.github.set_check_run(self.shop_repo_id, &head, "build", "failure")).await;
        let has_failed_check = |row: &SiteStatus| {
            row.state == SiteState::Blocked
                && row.blocked_by.as_ref().is_some_and(|block| block.detail.ends_with("failed"))
        };
        let row = self.wait_for_row("shop", "the push to be blocked", has_failed_check).await?;
        ensure!(self.builder.requests().len() == first_index, "a commit with a failed check was deployed");
        print_line(format!("   {}. The builder got no request.", row.describe_block().unwrap_or_default()))?;

        self.github.rerun_check(self.shop_repo_id, &head, "build", "success");
        self.wait_until_live("shop", &head, first_index).await?;
        print_line("   A rerun passed, and its webhook was dropped. The reconciler found the result, and it went live.")
    }

    async fn show_rollback(&self) -> Result<()> {
        print_line("\n5. `headsync rollback shop`")?;
        let first_index = self.builder.requests().len();
        let row: SiteStatus = self.admin.call(Method::POST, &["sites", "shop", "rollback"]).await?;
        let pin = row.hold.and_then(|hold| hold.pin).context("the rollback pinned no commit")?;
        ensure!(pin.as_str() == self.github.first_commit, "the rollback pinned {pin}, not the previous commit");
        self.wait_until_live("shop", pin.as_str(), first_index).await?;
        print_line(format!("   The previous commit, {}, is live again, and pinned until `resume`.", pin.as_short_str()))
    }

    /// Returns the new commit's id.
    async fn push_and_deliver(&self, repo_id: u64, message: &str) -> Result<String> {
        let push = self.github.push(repo_id, "main", message)?;
        let status = self.github.deliver(&push).await;
        ensure!(status == 202, "a webhook was answered {status}");
        Ok(push.sha().to_owned())
    }

    async fn wait_for_row(
        &self,
        site: &str,
        description: &str,
        is_expected: impl Fn(&SiteStatus) -> bool,
    ) -> Result<SiteStatus> {
        let find_row = async || {
            let rows = self.admin.list_all::<SiteStatus>("status").await.ok()?;
            rows.into_iter().find(|row| row.site == site && is_expected(row))
        };
        wait_until(description, TIMEOUT, find_row).await
    }

    /// Waits until headsync and the builder both have `sha` live. Returns the builder's requests from `first_index`.
    async fn wait_until_live(&self, site: &str, sha: &str, first_index: usize) -> Result<Vec<Request>> {
        let is_live = |row: &SiteStatus| {
            matches!(row.state, SiteState::Live | SiteState::Pinned)
                && row.live.as_ref().is_some_and(|live| live.as_str() == sha)
        };
        self.wait_for_row(site, &format!("{} to go live", abbreviate_sha(sha)), is_live).await?;
        let mut requests = self.builder.requests().split_off(first_index);
        requests.retain(|request| request.payload["site"] == site);
        ensure!(
            requests.last().is_some_and(|last| last.sha() == sha && last.status == 200),
            "the builder never built {sha}"
        );
        Ok(requests)
    }
}
