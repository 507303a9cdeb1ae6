//! The monthly AWS bill that a run's operations imply: us-east-1 list prices, x86, no free tier.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use crate::simulation::{LambdaFunction, Usage};

const MONTH: Duration = Duration::from_hours(730);
const MILLION: f64 = 1e6;
const GIGABYTE: f64 = 1e9;

/// A receipt's TTL, plus two days until DynamoDB deletes it.
const RECEIPT_LIFETIME: Duration = Duration::from_hours(9 * 24);
/// The poller of each of the three queues makes about 15 empty receives a minute.
const IDLE_RECEIVES: f64 = 650_000.0;
/// Lambda's log output per invocation, and headsync's per deploy, including metrics.
const INVOCATION_LOG_BYTES: f64 = 300.0;
const DEPLOY_LOG_BYTES: f64 = 1500.0;
/// The virtual clock measures only I/O, so this CPU time is added to each invocation.
const CPU_TIME: Duration = Duration::from_millis(30);
/// The CPU time of one GitHub request, on a full core, which Lambda allocates at 1,769 MB.
const REQUEST_GB_SECONDS: f64 = 0.000_3 * 1769.0 / 1024.0;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Bill {
    pub total_usd: f64,
    pub usd: BTreeMap<&'static str, f64>,
    pub operations: BTreeMap<&'static str, u64>,
}

impl Bill {
    pub(super) fn new(
        usage: &Usage,
        run_duration: Duration,
        permanent_bytes: usize,
        expiring_bytes: usize,
        deploy_count: usize,
    ) -> Self {
        let scale_to_month = |count: f64| count * MONTH.div_duration_f64(run_duration);
        // As in `template.yaml`.
        let get_memory_gb = |function| match function {
            LambdaFunction::Receiver => 0.125,
            LambdaFunction::Worker => 0.25,
            LambdaFunction::Reconciler => 0.5,
        };
        let iter_invocations = || usage.invocations.iter();
        let invocations = scale_to_month(iter_invocations().map(|(_, (count, _))| *count as f64).sum());
        let get_billed_seconds =
            |count: u64, duration: Duration| duration.as_secs_f64() + CPU_TIME.as_secs_f64() * count as f64;
        let invocation_gb_seconds: f64 = iter_invocations()
            .map(|(function, (count, duration))| get_memory_gb(*function) * get_billed_seconds(*count, *duration))
            .sum();
        let gb_seconds = scale_to_month(invocation_gb_seconds + usage.github_requests as f64 * REQUEST_GB_SECONDS);
        let reads = scale_to_month(usage.read_units);
        let writes = scale_to_month(usage.write_units as f64);
        // A message is sent, received and deleted.
        let message_requests = scale_to_month(3.0 * (usage.fifo_messages + usage.standard_messages) as f64);
        // CloudWatch bills a metric only for hours with data. Three counters and the latency have none without
        // pushes. The metrics of failures and of a low quota have none in normal operation.
        let metric_count = if deploy_count == 0 { 5.0 } else { 9.0 };
        let stored_gb = (permanent_bytes as f64
            + expiring_bytes as f64 * RECEIPT_LIFETIME.div_duration_f64(run_duration))
            / GIGABYTE;
        let log_gb =
            (invocations * INVOCATION_LOG_BYTES + scale_to_month(deploy_count as f64) * DEPLOY_LOG_BYTES) / GIGABYTE;

        // At most one for each process, which reads headsync's own key once. KMS decrypts that key too.
        let key_reads = scale_to_month(usage.cold_starts as f64);
        let kms_requests = scale_to_month(usage.parameter_decryptions as f64) + key_reads;

        let usd = BTreeMap::from([
            ("dynamodb_reads", reads * 0.125 / MILLION),
            ("dynamodb_writes", writes * 0.625 / MILLION),
            // Point-in-time recovery included.
            ("dynamodb_storage", stored_gb * (0.25 + 0.20)),
            ("lambda", invocations * 0.20 / MILLION + gb_seconds * 0.000_016_666_7),
            // A standard queue's message with a tenant costs as much as a FIFO one.
            ("sqs", (message_requests * 0.50 + IDLE_RECEIVES * (0.50 + 2.0 * 0.40)) / MILLION),
            ("logs", log_gb * (0.50 + 0.03)),
            // Alarms are on ten metrics. The dashboard is one of an account's three free ones.
            ("metrics_and_alarms", metric_count * 0.30 + 10.0 * 0.10),
            // Parameter Store's standard parameters and their reads are free.
            ("schedule_and_secrets", (MONTH.as_secs_f64() / 60.0 + key_reads * 5.0) / MILLION + 2.0 * 0.40),
            // The keys that AWS manages have no monthly fee.
            ("kms", kms_requests * 3.0 / MILLION),
        ]);
        let operations = [
            ("dynamodb_read_units", reads),
            ("dynamodb_write_units", writes),
            ("kms_requests", kms_requests),
            ("parameter_reads", scale_to_month(usage.parameter_reads as f64)),
            ("secrets_manager_reads", key_reads),
            ("lambda_invocations", invocations),
            ("lambda_gb_seconds", gb_seconds),
            ("sqs_requests", message_requests + 3.0 * IDLE_RECEIVES),
        ];
        Self {
            total_usd: usd.values().sum(),
            usd,
            operations: operations.into_iter().map(|(name, count)| (name, count as u64)).collect(),
        }
    }
}
