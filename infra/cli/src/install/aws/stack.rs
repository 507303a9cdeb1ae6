//! Reads a stack from CloudFormation.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use headsync_aws_api::{AwsClient, AwsError};
use serde::Deserialize;

use super::parameters::Parameters;
use super::query::CLOUDFORMATION;

pub const DEFAULT_STACK_NAME: &str = "headsync";
const MAX_STACK_NAME_LENGTH: usize = 128;

pub struct Stack {
    pub status: String,
    pub parameters: Parameters,
    outputs: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Response {
    describe_stacks_result: StackList,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct StackList {
    stacks: Members<StackDescription>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct StackDescription {
    stack_status: String,
    parameters: Option<Members<Entry>>,
    outputs: Option<Members<Entry>>,
}

#[derive(Deserialize)]
struct Members<T> {
    #[serde(default = "Vec::new")]
    member: Vec<T>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "ParameterKey", alias = "OutputKey")]
    key: String,
    #[serde(rename = "ParameterValue", alias = "OutputValue", default)]
    value: String,
}

impl Stack {
    /// `None` if the stack does not exist, or has only a change set that was never executed.
    pub async fn find(client: &AwsClient, name: &str) -> Result<Option<Self>, AwsError> {
        let response: Response = match CLOUDFORMATION.read(client, "DescribeStacks", &[("StackName", name)]).await {
            // CloudFormation has no error code for a missing stack.
            Err(AwsError::Service { message, .. }) if message.contains("does not exist") => return Ok(None),
            result => result?,
        };
        let collect_entries = |list: Option<Members<Entry>>| {
            list.into_iter().flat_map(|list| list.member).map(|entry| (entry.key, entry.value)).collect()
        };
        let mut descriptions = response.describe_stacks_result.stacks.member.into_iter();
        Ok(descriptions.find(|stack| stack.stack_status != "REVIEW_IN_PROGRESS").map(|stack| Self {
            status: stack.stack_status,
            parameters: collect_entries(stack.parameters),
            outputs: collect_entries(stack.outputs),
        }))
    }

    pub fn get_output(&self, key: &str) -> Result<&str> {
        Ok(self.outputs.get(key).with_context(|| format!("the stack has no output {key}"))?)
    }

    pub fn requires_signatures(&self) -> bool {
        self.parameters.get("AdminAuth").is_some_and(|method| method == "iam")
    }

    /// The remedy, if CloudFormation refuses to update a stack that has this status.
    pub fn find_status_remedy(&self) -> Option<&'static str> {
        match self.status.as_str() {
            "ROLLBACK_COMPLETE" | "ROLLBACK_FAILED" | "DELETE_FAILED" => {
                Some("Read the cause in the stack's events, delete the stack with `sam delete`, and deploy again.")
            }
            "UPDATE_ROLLBACK_FAILED" => Some("Run `aws cloudformation continue-update-rollback` on it."),
            status if status.ends_with("_IN_PROGRESS") => Some("Wait until that operation has ended."),
            _ => None,
        }
    }
}

pub fn parse_stack_name(name: &str) -> Result<String, String> {
    let is_valid = name.len() <= MAX_STACK_NAME_LENGTH
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    if !is_valid {
        return Err(format!("expected up to {MAX_STACK_NAME_LENGTH} letters, digits and hyphens, and a letter first"));
    }
    Ok(name.into())
}
