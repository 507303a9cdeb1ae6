//! `headsync sweep`

use anyhow::{Result, ensure};
use headsync_app::SweepReport;
use reqwest::Method;

use crate::arguments::{AdminUrl, OutputFormat};
use crate::output::format_count;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    admin_url: AdminUrl,
    #[command(flatten)]
    format: OutputFormat,
}

pub async fn run_sweep(args: Args) -> Result<()> {
    let report: SweepReport = args.admin_url.create_client().await?.call(Method::POST, &["sweep"]).await?;
    args.format.print(&report, format_report)?;
    ensure!(report.errors.is_empty(), "the sweep was incomplete: {}", report.errors.join("; "));
    Ok(())
}

fn format_report(report: &SweepReport) -> String {
    let mut text = format!(
        "Checked {} with {}; {} changed.",
        format_count(report.checked, "branch"),
        format_count(report.requests as usize, "request"),
        format_count(report.changed, "repo"),
    );
    let details = [
        (report.deferred, "branch", "deferred to the next sweep by the request budget or a rate limit"),
        (report.woken, "overdue task", "enqueued"),
        (report.redelivered, "webhook", "requested for redelivery"),
        (report.queued, "shard", "queued for workers, and not included in these counts"),
    ];
    for (count, noun, outcome) in details {
        if count > 0 {
            text += &format!("\n{} {outcome}.", format_count(count, noun));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn report_omits_details_whose_count_is_zero() {
        let report = SweepReport { checked: 2, requests: 1, deferred: 1, woken: 3, queued: 4, ..Default::default() };
        insta::assert_snapshot!(format_report(&report), @r"
        Checked 2 branches with 1 request; 0 repos changed.
        1 branch deferred to the next sweep by the request budget or a rate limit.
        3 overdue tasks enqueued.
        4 shards queued for workers, and not included in these counts.
        ");
    }
}
