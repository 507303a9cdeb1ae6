//! Checks the manual: each code block by its language, each relative link, and the list of history events.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::Parser;
use headsync::Cli;
use headsync_app::HistoryEvent;
use headsync_config::Config;
use headsync_rules::Rules;
use serde_json::Value;
use strum::IntoEnumIterator;

use crate::harness::Project;

fn get_root_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Returns the path of every Markdown file of the manual.
fn list_pages() -> Vec<PathBuf> {
    let list_directory = |directory| get_root_directory().join(directory).read_dir().unwrap();
    let entries =
        ["", "docs", "events", "infra/examples/codebuild", "infra/examples/vps"].into_iter().flat_map(list_directory);
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// Returns the text of every code block in `language`.
fn list_examples(language: &str) -> Vec<String> {
    let mut examples = Vec::new();
    for page in list_pages() {
        for block in std::fs::read_to_string(&page).unwrap().split("```").skip(1).step_by(2) {
            let (block_language, text) = block.split_once('\n').unwrap();
            // A `text` block is a diagram, or output such as the plan that `sync.rs` compares.
            assert!(
                ["toml", "rules", "sh", "json", "yaml", "text"].contains(&block_language),
                "{page:?}: no test checks code blocks in {block_language:?}"
            );
            if block_language == language {
                examples.push(text.to_owned());
            }
        }
    }
    assert!(!examples.is_empty(), "no code block is in {language:?}");
    examples
}

/// Returns the text of `page` without its code blocks.
fn read_prose(page: &Path) -> String {
    std::fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// Returns the anchor that GitHub generates for each heading of `page`.
fn list_anchors(page: &Path) -> BTreeSet<String> {
    let mut anchors = BTreeSet::new();
    for line in read_prose(page).lines().filter(|line| line.starts_with('#')) {
        let mut anchor = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        anchor.retain(|character| character.is_alphanumeric() || "-_".contains(character));
        anchors.insert(anchor);
    }
    anchors
}

#[test]
fn relative_links_and_anchors_resolve() {
    let mut link_count = 0;
    let mut broken_links = Vec::new();
    for page in list_pages() {
        let prose = read_prose(&page);
        let links = prose.split("](").skip(1).map(|tail| tail.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.contains("://")) {
            link_count += 1;
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { page.parent().unwrap().join(path) };
            if !target.exists() || (!anchor.is_empty() && !list_anchors(&target).contains(anchor)) {
                broken_links.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(link_count > 0, "no relative link was found");
    assert!(broken_links.is_empty(), "{broken_links:#?}");
}

#[test]
fn every_history_event_has_a_reference_row() {
    let prose = read_prose(&get_root_directory().join("docs/history.md"));
    for event in HistoryEvent::iter() {
        assert!(prose.contains(&format!("\n| `{event}` |")), "docs/history.md has no row for `{event}`");
    }
}

#[test]
fn config_and_rules_examples_parse() {
    for example in list_examples("toml") {
        let has_key =
            |key: &str| example.lines().any(|line| line.starts_with(key) || line.starts_with(&format!("[site.{key}")));
        let unless_present = |key: &str, text| if has_key(key) { "" } else { text };
        let is_site_fragment =
            !example.starts_with('[') && !example.starts_with("shadow") || example.contains("[site.");
        let text = if is_site_fragment {
            let target = "target = { kind = 'http', url = 'https://a.example', secret.env = 'S' }";
            // A fragment's `require.site` can name this site.
            let staging = format!("[[site]]\nname = 'staging'\nrepo = 'a/a'\n{target}");
            format!(
                "[github]\n{staging}\n[[site]]\nname = 'a'\n{}\n{}\n{example}",
                unless_present("repo =", "repo = 'a/a'"),
                unless_present("target", target)
            )
        } else {
            format!("{example}\n{}", unless_present("[github]", "[github]"))
        };
        Config::parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    }
    for example in list_examples("rules") {
        Rules::parse(&example).unwrap_or_else(|error| panic!("{error}\n{example}"));
    }
}

/// Returns the arguments of each `headsync` command in `script`, after the shell's expansions.
/// Shell functions replace the programs and `PATH` is empty, so the script starts no program.
fn collect_command_lines(script: &str) -> Vec<Vec<String>> {
    let directory = tempfile::tempdir().unwrap();
    let output_path = directory.path().join("command-lines");
    std::fs::write(&output_path, "").unwrap();
    let programs = ["aws", "cargo", "cat", "curl", "install", "openssl", "sam", "systemctl", "useradd", "zip"];
    let stubs = programs.map(|program| format!("{program}() {{ :; }}\n")).concat();
    // A unit separator precedes each argument, and a record separator ends each command.
    let recorder = r#"headsync() { { printf '\037%s' headsync "$@"; printf '\036'; } >>"$OUTPUT_PATH"; }"#;
    let output = std::process::Command::new("/bin/sh")
        .args(["-c", &format!("set -e\n{stubs}{recorder}\n{script}")])
        .env("PATH", "")
        .env("OUTPUT_PATH", &output_path)
        .current_dir(directory.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    let records = std::fs::read_to_string(output_path).unwrap();
    records.split_terminator('\x1e').map(|record| record.split('\x1f').skip(1).map(String::from).collect()).collect()
}

#[test]
fn command_line_examples_parse() {
    let mut command_count = 0;
    for example in list_examples("sh") {
        let (scripts, lines): (Vec<_>, Vec<_>) = example.lines().partition(|line| line.starts_with("infra/"));
        for line in scripts {
            assert!(get_root_directory().join(line.split(' ').next().unwrap()).is_file(), "no such script: {line}");
        }
        for arguments in collect_command_lines(&lines.join("\n")) {
            command_count += 1;
            // `--help` and `--version` are errors that print to standard output.
            if let Err(error) = Cli::try_parse_from(&arguments) {
                assert!(!error.use_stderr(), "{arguments:?}: {error}");
            }
        }
    }
    assert!(command_count > 0, "no example runs `headsync`");
}

fn list_json_examples() -> impl Iterator<Item = Value> {
    list_examples("json").into_iter().map(|example| serde_json::from_str(&example).unwrap())
}

fn is_notification(example: &Value) -> bool {
    example["data"].is_object()
}

fn get_keys(value: &Value) -> BTreeSet<String> {
    value.as_object().unwrap().keys().cloned().collect()
}

#[tokio::test]
async fn notification_example_has_keys_of_real_notification() {
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    let target = "target = { kind = 'http', url = 'http://127.0.0.1:9', secret.env = 'DEPLOY_SECRET' }";
    let site = project.format_site("docs", "acme/docs", &format!("{target}\nretry.attempts = 1"));
    let url = &project.builder.url;
    project.write_config(&format!(
        "{site}[[notification]]\nname = 'ops'\nurl = '{url}/open/'\nevents = ['deploy.failed']"
    ));
    project.start_server().await;
    let actual = project.wait_for_requests(1).await.remove(0).payload;
    let example = list_json_examples().find(is_notification).unwrap();
    assert_eq!([&example, &example["data"]].map(get_keys), [&actual, &actual["data"]].map(get_keys));
}

#[tokio::test]
async fn payload_examples_have_keys_of_real_payloads() {
    let entity = "first_sight = 'deploy'\nentity = [{ kind = 'page', paths = ['{name}.md'] }]";
    let plain = Project::start_with_docs_site("").await;
    let synced = Project::start_with_docs_site(entity).await;
    let is_payload = |example: &Value| example["sequence"].is_number() || example["entity"].is_object();
    for example in list_json_examples().filter(is_payload) {
        let (project, pointer) = if example["entity"].is_null() { (&plain, "") } else { (&synced, "/entity") };
        let actual = project.builder.requests().remove(0).payload;
        assert_eq!(example.pointer(pointer).map(get_keys), actual.pointer(pointer).map(get_keys));
    }
}

#[tokio::test]
async fn workflow_example_declares_every_dispatched_input() {
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    project.write_config(&project.format_site(
        "docs",
        "acme/docs",
        "target = { kind = 'github-workflow', workflow = 'deploy.yml' }",
    ));
    project.start_server().await;
    project.wait_for_state("docs", "triggered").await;
    let [workflow] = list_examples("yaml").try_into().unwrap();
    let dispatch = project.github.state().writes[0].body.clone();
    let inputs = dispatch["inputs"].as_object().unwrap();
    assert!(inputs.contains_key("sha"), "{dispatch}");
    for input in inputs.keys() {
        assert!(workflow.contains(&format!("\n      {input}: ")) && workflow.contains(&format!("inputs.{input} ")));
    }
}
