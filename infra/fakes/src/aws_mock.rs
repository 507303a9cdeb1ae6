//! The client of `infra/tools/aws_mock.py`, which documents the form of a response.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use serde_json::Value;

/// One process serves every test of a binary, and ends when its standard input closes.
static PROCESS: LazyLock<Mutex<Child>> = LazyLock::new(|| {
    let tools = std::env::var("HEADSYNC_TOOLS").expect("HEADSYNC_TOOLS is not set: run this through infra/test");
    let mut python = Command::new(format!("{tools}/emulator/bin/python"));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../tools/aws_mock.py"));
    Mutex::new(python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("the emulator is installed"))
});

/// A mock of AWS that validates requests and responses against botocore's models, and signatures with its signer.
pub struct AwsMock {
    pub url: String,
    client: reqwest::Client,
}

impl AwsMock {
    pub fn start() -> Self {
        let mut process = PROCESS.lock().expect("no test panics with the lock");
        writeln!(process.stdin.as_mut().expect("stdin is piped")).expect("the mock is running");
        let line = BufReader::new(process.stdout.as_mut().expect("stdout is piped")).lines().next();
        Self { url: line.and_then(Result::ok).expect("the mock prints a URL"), client: reqwest::Client::new() }
    }

    /// The last of `responses` is repeated.
    pub async fn set_responses(&self, operation: &str, responses: impl IntoIterator<Item = Value>) {
        let request = self.client.post(format!("{}/_mock/{operation}", self.url));
        request.json(&Vec::from_iter(responses)).send().await.expect("the mock is running");
    }

    /// Returns `service`, `region`, `operation` and `input` of each request.
    ///
    /// # Panics
    ///
    /// If a request or a response has violated its model.
    pub async fn list_requests(&self) -> Vec<Value> {
        let response = self.client.get(format!("{}/_mock", self.url)).send().await.expect("the mock is running");
        let state: Value = response.json().await.expect("the mock responds with JSON");
        assert_eq!(state["violations"], Value::Array(Vec::new()));
        state["requests"].as_array().cloned().unwrap_or_default()
    }

    /// The inputs of those of [`Self::list_requests`] that call `operation`.
    pub async fn list_inputs(&self, operation: &str) -> Vec<Value> {
        let requests = self.list_requests().await.into_iter();
        requests
            .filter(|request| request["operation"] == operation)
            .map(|mut request| request["input"].take())
            .collect()
    }
}
