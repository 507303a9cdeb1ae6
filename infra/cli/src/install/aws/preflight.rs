//! The checks of an account, which only read. `deploy` runs them before it creates anything.

use headsync_aws_api::{AwsClient, AwsError};

use super::account::{fetch_caller_arn, fetch_unreserved_concurrency, has_function_urls};
use super::adoption::{check_key, check_table};
use super::parameters::{EXISTING_KEY, EXISTING_TABLE, Parameters, StackParameters};
use super::session::AwsSession;
use super::stack::Stack;
use super::worker_limits::WorkerLimits;
use crate::install::findings::Findings;

const CONCURRENCY_CHECK: &str = "the Lambda concurrency";

/// Records the checks that do not depend on parameters. Returns `None` if the stack cannot be read.
pub async fn check_account<'a>(
    findings: &mut Findings,
    session: &'a AwsSession,
    stack_name: &str,
) -> Option<Account<'a>> {
    let client = &session.client;
    let fix = "Pass --region, or set it in the environment or in the profile.";
    let region = findings.record_result("the AWS region", client.get_region().await, fix)?;
    match fetch_caller_arn(client).await {
        Ok(arn) => findings.record(format!("the AWS credentials of {arn} in {region}"), None, ""),
        Err(error) => {
            findings.record("the AWS credentials", Some(error.to_string()), get_credentials_remedy(&error));
            return None;
        }
    }
    check_function_urls(findings, client, region).await;

    let check = format!("the stack {stack_name}");
    let stack = match Stack::find(client, stack_name).await {
        Ok(stack) => stack,
        Err(error) => {
            findings.record(check, Some(error.to_string()), "Allow cloudformation:DescribeStacks.");
            return None;
        }
    };
    if let Some(stack) = &stack {
        let remedy = stack.find_status_remedy();
        findings.record(check, remedy.map(|_| format!("its status is {}", stack.status)), remedy.unwrap_or_default());
    }
    Some(Account { session, stack })
}

fn get_credentials_remedy(error: &AwsError) -> &'static str {
    match error {
        AwsError::Credentials(_) => "Sign in with `aws login` or `aws sso login`, or select a profile with --profile.",
        AwsError::Service { .. } => {
            "Renew the credentials, check this machine's clock, and check that the account has enabled the region."
        }
        _ => "Check the region's name and the network connection.",
    }
}

async fn check_function_urls(findings: &mut Findings, client: &AwsClient, region: &str) {
    match has_function_urls(client).await {
        Ok(is_available) => findings.record(
            "Lambda function URLs",
            (!is_available).then(|| format!("they are not available in {region}")),
            "Select another region with --region.",
        ),
        // A deploy does not need this permission, and CloudFormation refuses the template if the type is missing.
        Err(error) => findings.add_note(format!("Function URLs were not checked: DescribeType failed with {error}")),
    }
}

pub struct Account<'a> {
    session: &'a AwsSession,
    pub stack: Option<Stack>,
}

impl Account<'_> {
    /// Checks a deploy with the parameters `explicit`, and returns them together with the worker limits.
    pub async fn plan_deploy(&self, findings: &mut Findings, explicit: &Parameters) -> Parameters {
        let no_parameters = Parameters::new();
        let previous = self.stack.as_ref().map_or(&no_parameters, |stack| &stack.parameters);
        let parameters = StackParameters { explicit, previous };
        let limits = self.select_worker_limits(findings, &parameters).await;
        self.check_adoption(findings, &parameters).await;
        explicit.clone().into_iter().chain(limits.into_iter().flat_map(WorkerLimits::to_parameters)).collect()
    }

    /// Checks the deployed stack as it is, or the creation of a stack if there is none.
    pub async fn check_stack(&self, findings: &mut Findings) {
        let Some(stack) = &self.stack else {
            self.plan_deploy(findings, &Parameters::new()).await;
            return;
        };
        // As explicit values, limits that are too high are reported instead of replaced.
        let parameters = StackParameters { explicit: &stack.parameters, previous: &stack.parameters };
        self.select_worker_limits(findings, &parameters).await;
        if let (Ok(table_name), Ok(key_arn)) = (stack.get_output("TableName"), stack.get_output("KeySecret")) {
            check_table(findings, self.session, table_name).await;
            check_key(findings, &self.session.client, key_arn).await;
        }
    }

    async fn select_worker_limits(
        &self,
        findings: &mut Findings,
        parameters: &StackParameters<'_>,
    ) -> Option<WorkerLimits> {
        let requested = match WorkerLimits::parse(parameters) {
            Ok(requested) => requested,
            Err(error) => {
                let fix = "Correct the value, or omit its --set. MaxWorkers=0 removes every limit.";
                return findings.record_result(CONCURRENCY_CHECK, Err(error), fix);
            }
        };
        let concurrency = match (fetch_unreserved_concurrency(&self.session.client).await, requested) {
            (Ok(concurrency), _) => concurrency,
            (Err(error), Some(limits)) => {
                findings.add_note(format!("{limits} were not checked: GetAccountSettings failed with {error}"));
                return Some(limits);
            }
            (Err(error), None) => {
                let fix = "Allow lambda:GetAccountSettings, or pass both MaxWorkers and MaxRouteWorkers with --set.";
                return findings.record_result(CONCURRENCY_CHECK, Err(error), fix);
            }
        };
        let limits = findings.record_result(
            CONCURRENCY_CHECK,
            WorkerLimits::select(parameters, concurrency),
            "Deploy with lower limits or without their --set, or request a higher Lambda quota of concurrent \
             executions in Service Quotas.",
        )?;
        findings.add_note(describe_limits(limits, requested, concurrency));
        Some(limits)
    }

    async fn check_adoption(&self, findings: &mut Findings, parameters: &StackParameters<'_>) {
        let was_adopted = parameters.previous.get(EXISTING_TABLE).is_some_and(|name| !name.is_empty());
        let error = match (parameters.get_value(EXISTING_TABLE), parameters.get_value(EXISTING_KEY)) {
            (Some(table_name), Some(key_arn)) => {
                if parameters.explicit.contains_key(EXISTING_TABLE) || parameters.explicit.contains_key(EXISTING_KEY) {
                    check_table(findings, self.session, table_name).await;
                    check_key(findings, &self.session.client, key_arn).await;
                }
                return;
            }
            (None, None) if was_adopted => "without them, the stack would replace its table with an empty one",
            (None, None) => return,
            _ => "only one of them has a value",
        };
        findings.record(
            format!("{EXISTING_TABLE} and {EXISTING_KEY}"),
            Some(error.into()),
            "Set both, to the TableName and KeySecret outputs of the earlier stack.",
        );
    }
}

fn describe_limits(limits: WorkerLimits, requested: Option<WorkerLimits>, concurrency: u32) -> String {
    let summary = format!("The worker limits are {limits}, and the account has {concurrency} concurrent executions.");
    let default_limits = WorkerLimits::compute_default(concurrency);
    match requested {
        _ if limits.is_unlimited() => format!("{summary} Workers can use all of them, which throttles the receiver."),
        Some(previous) if previous != limits => {
            format!("{summary} The previous limits, {previous}, would have throttled the receiver.")
        }
        Some(_) if limits.count_invocations() < default_limits.count_invocations() => {
            format!("{summary} A new stack would get {default_limits}.")
        }
        _ => summary,
    }
}
