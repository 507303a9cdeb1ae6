//! Stock tools that read the OpenAPI description.

use std::path::Path;

use tokio::process::Command;

use super::requests::send_request;
use crate::harness::{Project, get_tool_path};

/// Writes the server's description to `openapi.json`.
async fn start_described_server() -> Project {
    let project = Project::start_with_docs_site("").await;
    project
        .write_file("openapi.json", &send_request(&project, "GET /api/openapi.json", &[], "").await.body.to_string());
    project
}

/// Asserts that the tool succeeds, and returns its output.
async fn run_tool(project: &Project, program: &str, arguments: &[&str]) -> String {
    let bin_directory = get_tool_path("api-clients/bin");
    let mut command = Command::new(bin_directory.join(program));
    command.args(arguments).current_dir(project.directory.path()).kill_on_drop(true).env_clear();
    let output = command.env("PATH", bin_directory).env("PYTHONPATH", project.directory.path()).output().await.unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{program}: {text}");
    text
}

#[tokio::test]
async fn generated_client_takes_a_customer_from_added_to_purged() {
    let project = start_described_server().await;
    project.github.create_repo("customer/shop");
    // The default hooks only format the code.
    project.write_file("generator.json", r#"{ "post_hooks": [] }"#);
    let arguments =
        "generate --path openapi.json --config generator.json --meta none --output-path client --fail-on-warning";
    run_tool(&project, "openapi-python-client", &arguments.split(' ').collect::<Vec<_>>()).await;

    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/platform/customer_lifecycle.py");
    run_tool(&project, "python", &[script.to_str().unwrap(), &project.url, &project.admin_token, &project.builder.url])
        .await;
    assert_eq!(project.get_site_requests("tenant").len(), 1);
    assert!(!project.export_store().await.contains("tenant"));
}

/// `HEADSYNC_FUZZ_EXAMPLES` and `HEADSYNC_FUZZ_SEED` select a longer or another run.
#[tokio::test]
async fn schemathesis_finds_no_server_error() {
    let project = start_described_server().await;
    let example_count = std::env::var("HEADSYNC_FUZZ_EXAMPLES").unwrap_or("5".into());
    let seed = std::env::var("HEADSYNC_FUZZ_SEED").unwrap_or("1".into());
    project.write_file("hooks.py", include_str!("schemathesis_hooks.py"));
    project.write_file("schemathesis.toml", "hooks = 'hooks'");
    let authorization = format!("Authorization: Bearer {}", project.admin_token);
    let options = format!(
        "run openapi.json --url {} --checks not_a_server_error,status_code_conformance,content_type_conformance,\
         response_schema_conformance --phases fuzzing --max-examples {example_count} --seed {seed} \
         --generation-database none --suppress-health-check all --no-color",
        project.url
    );
    let arguments: Vec<_> = options.split(' ').chain(["--header", &authorization]).collect();
    println!("{}", run_tool(&project, "schemathesis", &arguments).await);
}
