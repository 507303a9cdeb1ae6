//! Runs the files of `infra/examples/vps` with the real Hugo, nginx and `git http-backend`.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use headsync_config::Config;
use headsync_fakes::{GitServer, compute_signature, format_file_change, wait_until};
use tokio::process::{Child, Command};

use crate::harness::{Project, TIMEOUT, get_tool_path};

const EXAMPLE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/vps");
const REPO: &str = "acme/www";
const WEBHOOK_SECRET: &str = "canary-vps-webhook-secret";
const LAYOUT: &str = "{{ .Content }}";
const VISIT_INTERVAL: Duration = Duration::from_millis(10);

/// Replaces the distribution's `nginx.conf`. With one process, no worker outlives the test.
const NGINX_MAIN_CONFIG: &str = "daemon off; master_process off; user root root; pid nginx.pid; events {}
http {
    access_log off; client_body_temp_path temp; proxy_temp_path temp;
    fastcgi_temp_path temp; scgi_temp_path temp; uwsgi_temp_path temp;
    include nginx.conf;
}";

/// Returns a file of the example, with each pair's first text replaced by its second.
fn read_example_file(name: &str, replacements: &[(&str, &str)]) -> String {
    let mut text = std::fs::read_to_string(Path::new(EXAMPLE_DIRECTORY).join(name)).unwrap();
    for (original, replacement) in replacements {
        assert!(text.contains(original), "{name} does not contain {original}");
        text = text.replace(original, replacement);
    }
    text
}

struct Vps {
    project: Project,
    git: GitServer,
    site_url: String,
    client: reqwest::Client,
    _nginx: Child,
}

impl Vps {
    /// Installs the example as its README does, and starts headsync and nginx.
    async fn start(git: GitServer) -> Self {
        let mut project = Project::new().await;
        let directory = project.directory.path().to_owned();
        let publish_directory = directory.join("www").display().to_string();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap().to_string();

        for name in ["www", "secrets"] {
            std::fs::create_dir(directory.join(name)).unwrap();
        }
        project.write_file("secrets/admin-token", &project.admin_token);
        project.write_file("secrets/forge-token", GitServer::TOKEN);
        project.write_file("secrets/webhook", WEBHOOK_SECRET);
        std::os::unix::fs::symlink(Path::new(EXAMPLE_DIRECTORY).join("deploy.sh"), directory.join("deploy.sh"))
            .unwrap();
        let replacements =
            [("https://git.example", &*git.url), ("www.example", &address), ("/srv/www", &publish_directory)];
        let config = read_example_file("headsync.toml", &replacements);
        // The example has no `[github]`. This table only keeps the default endpoint out of the test.
        project.write_file("headsync.toml", &format!("{config}[github]\napi_url = '{}'", project.github.url));
        project.search_path = format!("{}:{}", get_tool_path("hugo/bin").display(), project.search_path);
        project.start_server().await;

        let listen = format!("listen {address};");
        let replacements =
            [("listen 80;", &*listen), ("http://127.0.0.1:8080", &project.url), ("/srv/www", &publish_directory)];
        project.write_file("nginx.conf", &read_example_file("nginx.conf", &replacements));
        project.write_file("main.conf", NGINX_MAIN_CONFIG);
        // nginx inherits the descriptors that `NGINX` lists, so no other test can take the port before it starts.
        let nginx = Command::new(get_tool_path("nginx/sbin/nginx"))
            .args(["-e", "nginx.log", "-c", "main.conf", "-p"])
            .arg(&directory)
            .env("NGINX", "0;")
            .stdin(OwnedFd::from(listener))
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        Self { project, git, site_url: format!("http://{address}"), client: reqwest::Client::new(), _nginx: nginx }
    }

    /// Pushes a file, and sends a signed webhook through nginx. Returns the commit.
    async fn push_file(&self, path: &str, content: &str) -> String {
        let sha = self.git.push(REPO, "main", &format_file_change(path, content)).unwrap();
        let request = self.client.post(format!("{}/sources/forge", self.site_url)).body("{}");
        let request = request.header("x-hub-signature-256", compute_signature(WEBHOOK_SECRET, b"{}"));
        assert_eq!(request.send().await.unwrap().status(), 202);
        sha
    }

    async fn fetch_home_page(&self) -> String {
        let response = self.client.get(&self.site_url).send().await.unwrap();
        response.error_for_status().unwrap().text().await.unwrap().trim().to_owned()
    }

    async fn assert_publishes(&self, sha: &str, expected_page: &str) {
        self.project.wait_for_row("www", |row| row["live"] == sha).await;
        assert_eq!(self.fetch_home_page().await, expected_page);
    }

    async fn verify_push_failure_and_rollback(&self, first_sha: &str) {
        let second_sha = self.push_file("content/_index.md", "Second").await;
        self.assert_publishes(&second_sha, "<p>Second</p>").await;

        self.push_file("layouts/index.html", "{{ undefinedFunction }}").await;
        self.project.wait_for_state("www", "retrying").await;
        let log = self.project.run_command("logs www").await;
        assert!(log.contains("undefinedFunction"), "{log}");
        assert_eq!(self.fetch_home_page().await, "<p>Second</p>");

        self.project.run_command(&format!("pin www {first_sha}")).await;
        self.assert_publishes(first_sha, "<p>First</p>").await;
        let fixed_sha = self.push_file("layouts/index.html", LAYOUT).await;
        self.project.wait_for_row("www", |row| row["head"] == fixed_sha && row["state"] == "pinned").await;
        assert_eq!(self.fetch_home_page().await, "<p>First</p>");
        self.project.run_command("resume www").await;
        self.assert_publishes(&fixed_sha, "<p>Second</p>").await;
    }

    /// Requests the home page until it is missing or incomplete, and returns that page.
    async fn wait_for_broken_page(&self) -> String {
        loop {
            let page = self.fetch_home_page().await;
            if !["<p>First</p>", "<p>Second</p>"].contains(&&*page) {
                return page;
            }
            tokio::time::sleep(VISIT_INTERVAL).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs the pinned tools"]
async fn vps_example_publishes_rolls_back_and_repairs_hugo_site() {
    Config::parse(&read_example_file("headsync.toml", &[])).unwrap();
    let git = GitServer::start().await.unwrap();
    git.require_authentication();
    git.create_repo(REPO).unwrap();
    let files = [("hugo.toml", "title = 'Example'"), ("layouts/index.html", LAYOUT), ("content/_index.md", "First")];
    let first_sha = git.push(REPO, "main", &files.map(|(path, text)| format_file_change(path, text)).concat()).unwrap();
    let vps = Vps::start(git).await;
    vps.assert_publishes(&first_sha, "<p>First</p>").await;

    tokio::select! {
        () = vps.verify_push_failure_and_rollback(&first_sha) => {}
        page = vps.wait_for_broken_page() => panic!("nginx served {page:?} during a deploy"),
    }
    let publish_directory = vps.project.directory.path().join("www");
    assert_eq!(publish_directory.join("releases").read_dir().unwrap().count(), 2);
    assert_eq!(vps.client.get(format!("{}/metrics", vps.site_url)).send().await.unwrap().status(), 404);

    std::fs::remove_dir_all(publish_directory.join("releases")).unwrap();
    let sweep_and_find_release = async || {
        vps.project.run_command("sweep").await;
        publish_directory.join("current").exists().then_some(())
    };
    wait_until("the repair", TIMEOUT, sweep_and_find_release).await.unwrap();
    assert_eq!(vps.fetch_home_page().await, "<p>Second</p>");
}
