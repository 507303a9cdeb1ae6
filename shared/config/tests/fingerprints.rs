//! Stored records hold these strings or their hashes. A changed string redeploys every affected site
//! or loses its stored state, so the snapshot must not be updated.
#![cfg(test)]

use std::fmt::Write;

use headsync_config::Config;

const CONFIG: &str = r#"
[github]

[[site]]
name = "command"
repo = "Acme/Docs.git"
target = { kind = "command", argv = ["make", "deploy"], env = { A = "{{sha}}", B.env = "B" } }

[[site]]
name = "dispatch"
repo = "acme/*"
target = { kind = "repository-dispatch", repo = "acme/CI" }
limit = { concurrency = 2, rate = "10/m", group = "ci" }

[[site]]
name = "eventbridge"
repo = "acme/docs"
target = { kind = "eventbridge" }
paths = ["docs", "!**/*.md", " src/ "]
report = { as = "deployment" }
entity = [
    { kind = "post", paths = ["posts/{post}.[mM]d", "**/{post}/*"], after = ["author"] },
    { kind = "author", paths = ["authors/{id}.json"] },
]

[[site]]
name = "gitlab"
repo = "acme/docs"
target = { kind = "gitlab", project = "a/b", trigger_token.env = "T", api_token.ssm = "/a" }

[[site]]
name = "gitlab-inputs"
repo = "acme/docs"
target = { kind = "gitlab", project = "7", trigger_token.env = "T", inputs.commit = "{{sha}}" }

[[site]]
name = "hook"
repo = "acme/docs"
target = { kind = "hook", url.file = "hook.txt" }
confirm = { by = "probe", url = "https://docs.example/{{branch}}" }

[[site]]
name = "http"
repo = "acme/docs"
confirm.by = "callback"
[site.target]
kind = "http"
url = "https://builder.example:8443/{{ site }}"
method = "put"
secret.env = "S"
headers = { Content-Type = "text/plain", Authorization.env = "A" }
body = """{{type}} {{id}} {{site}} {{repo}} {{owner}} {{name}} {{repo_id}} {{ref}} {{branch}} {{sha}} \
    {{previous_sha}} {{sequence}} {{reason}} {{pull_request}} {{callback_url}} {{entity_kind}} {{entity_keys}} \
    {{entity_action}} {{changed_ids}}"""

[[site]]
name = "jenkins"
repo = "acme/docs"
target = { kind = "jenkins", url = "https://ci.example/j", job = "web/docs", user = "u", token.env = "J" }

[[site]]
name = "workflow"
repo = "acme/docs"
target = { kind = "github_workflow", workflow = "deploy.yml", repo = "acme/ci", ref = "v1" }
"#;

#[test]
fn hashed_and_stored_strings_are_stable() {
    let config = Config::parse(CONFIG).unwrap();
    let mut output = String::new();
    for site in config.sites.iter() {
        let entity_rules: Vec<_> = site
            .entities
            .iter()
            .map(|rule| (&rule.kind, Vec::from_iter(rule.paths.iter().map(|glob| &glob.text)), &rule.after))
            .collect();
        writeln!(output, "{} ({}, {})", site.name, site.target.get_kind_name(), site.repo).unwrap();
        for (label, value) in [
            ("destination", format!("{:?}", site.target.describe_destination())),
            ("run source", format!("{:?}", site.target.describe_run_source())),
            ("delivery settings", format!("{:?}", site.describe_delivery_settings())),
            ("builder key", site.target.get_builder_key()),
            ("path patterns", format!("{:?}", Vec::from_iter(site.paths.iter_pattern_texts()))),
            ("entity rules", format!("{entity_rules:?}")),
            ("limit", serde_json::to_string(&site.get_limit()).unwrap()),
            ("report", serde_json::to_string(&site.report.as_ref().map(|report| report.kind)).unwrap()),
            ("secrets", serde_json::to_string(&Vec::from_iter(site.iter_secrets().map(|(_, secret)| secret))).unwrap()),
        ] {
            writeln!(output, "  {label}: {value}").unwrap();
        }
    }
    insta::assert_snapshot!(output);
}
