//! Runs every minute, to enqueue overdue tasks and to find the pushes whose webhooks were lost.

use headsync_app::SweepTrigger;
use headsync_aws::{Stack, StartError};
use lambda_runtime::{LambdaEvent, service_fn};
use serde::de::IgnoredAny;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), StartError> {
    let stack = &Stack::from_env().await?;
    let app = &stack.create_app(stack.metrics.clone())?;
    stack.verify_table(app).await?;
    let handler = |_: LambdaEvent<IgnoredAny>| async move {
        let report = app.reconciliation.reconcile(SweepTrigger::Scheduled).await;
        stack.emit_metrics();
        report.map_err(|error| error.to_string())
    };
    lambda_runtime::run(service_fn(handler)).await
}
