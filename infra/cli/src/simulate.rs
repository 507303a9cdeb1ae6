//! `headsync simulate`

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use headsync_simulator::checker::Violation;
use headsync_simulator::scenario::bill::Bill;
use headsync_simulator::scenario::comparison::{Comparison, Policy, RunMetrics, Workload, compare_policies};
use headsync_simulator::scenario::{chaos, chart, run_seeds};
use headsync_simulator::simulation::DisabledSafeguard;
use serde::Serialize;

use crate::arguments::OutputFormat;
use crate::output::{format_count, format_table};

const MAX_VIOLATIONS_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// What to simulate
    #[arg(long, value_enum, default_value_t = Scenario::Reference)]
    scenario: Scenario,
    /// The random seed of the first run. Each further run uses the next integer
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The number of runs. The results are means over all runs
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
    runs: u64,
    /// Write an SVG chart of staleness over time to this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Disable a safeguard, to verify that the checker detects the resulting violations. Requires --scenario chaos
    #[arg(long, value_enum, value_name = "SAFEGUARD")]
    without: Option<Safeguard>,
    #[command(flatten)]
    format: OutputFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
enum Scenario {
    /// Compare four policies on 30 repos
    Reference,
    /// Compare four policies on 10,000 repos in one installation
    Fleet,
    /// Estimate the AWS bill for 100,000 repos in 20,000 installations
    Platform,
    /// Estimate the AWS bill for 30 repos with no pushes
    Idle,
    /// Inject random faults, and check every guarantee
    Chaos,
}

#[derive(Clone, Copy, ValueEnum)]
enum Safeguard {
    GenerationCheck,
    Lease,
    DueIndex,
    Fingerprint,
    Restore,
    CheckSweep,
    CheckVerification,
}

impl From<Safeguard> for DisabledSafeguard {
    fn from(safeguard: Safeguard) -> Self {
        match safeguard {
            Safeguard::GenerationCheck => Self::GenerationCheck,
            Safeguard::Lease => Self::Lease,
            Safeguard::DueIndex => Self::DueIndex,
            Safeguard::Fingerprint => Self::Fingerprint,
            Safeguard::Restore => Self::Restore,
            Safeguard::CheckSweep => Self::CheckSweep,
            Safeguard::CheckVerification => Self::CheckVerification,
        }
    }
}

#[derive(Serialize)]
struct SimulationReport {
    scenario: Scenario,
    seed: u64,
    runs: u64,
    policies: BTreeMap<Policy, RunMetrics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    monthly_bill: Option<Bill>,
    #[serde(rename = "violations")]
    violation_count: usize,
    first_violations: Vec<SeededViolation>,
}

#[derive(Serialize)]
struct SeededViolation {
    seed: u64,
    #[serde(flatten)]
    violation: Violation,
}

pub fn run_simulation(Args { scenario, seed, runs, svg, without, format }: Args) -> Result<()> {
    ensure!(without.is_none() || scenario == Scenario::Chaos, "--without is for --scenario chaos");
    ensure!(svg.is_none() || scenario != Scenario::Chaos, "--scenario chaos has no chart");
    let Comparison { policies, bill, violations } = match scenario {
        Scenario::Reference => compare_policies(Workload::REFERENCE, &Policy::ALL, seed, runs),
        Scenario::Fleet => compare_policies(Workload::FLEET, &Policy::ALL, seed, runs),
        Scenario::Platform => compare_policies(Workload::PLATFORM, &[Policy::Headsync], seed, runs),
        Scenario::Idle => compare_policies(Workload::IDLE, &[Policy::Headsync], seed, runs),
        Scenario::Chaos => run_chaos(seed, runs, without.map(Into::into)),
    };
    if let Some(path) = svg {
        let chart = chart::render_svg(&policies);
        std::fs::write(&path, chart).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let violation_count = violations.len();
    let first_violations = violations.into_iter().take(MAX_VIOLATIONS_SHOWN);
    let first_violations = first_violations.map(|(seed, violation)| SeededViolation { seed, violation }).collect();
    let report =
        SimulationReport { scenario, seed, runs, policies, monthly_bill: bill, violation_count, first_violations };
    format.print(&report, format_report)?;
    ensure!(violation_count == 0, "a guarantee was violated; pass its seed to --seed to reproduce the run");
    Ok(())
}

fn run_chaos(first_seed: u64, run_count: u64, disabled_safeguard: Option<DisabledSafeguard>) -> Comparison {
    let violations = run_seeds(first_seed, run_count, |seed| {
        chaos::run(seed, disabled_safeguard).into_iter().map(move |violation| (seed, violation))
    });
    Comparison { policies: BTreeMap::new(), bill: None, violations: violations.into_iter().flatten().collect() }
}

fn format_report(report: &SimulationReport) -> String {
    let mut sections = Vec::new();
    if !report.policies.is_empty() {
        sections.push(format_policy_table(&report.policies));
    }
    match &report.monthly_bill {
        Some(bill) if report.policies.len() == 1 => sections.push(format_bill_tables(bill)),
        Some(bill) => sections.push(format!("At this rate headsync's AWS bill is ${:.2} a month.", bill.total_usd)),
        None => {}
    }
    for SeededViolation { seed, violation } in &report.first_violations {
        sections.push(format!("seed {seed}: {:?}: {}", violation.invariant, violation.detail));
    }
    sections.push(format!(
        "{} in {}, from seed {}.",
        format_count(report.violation_count, "violation"),
        format_count(report.runs as usize, "run"),
        report.seed
    ));
    sections.join("\n\n")
}

fn format_policy_table(policies: &BTreeMap<Policy, RunMetrics>) -> String {
    let header = ["POLICY", "STALE REPO-MINUTES", "WORST DELAY (S)", "GITHUB REQUESTS", "PUSHES", "WEBHOOKS LOST"];
    let rows = policies.iter().map(|(policy, metrics)| {
        [
            policy.as_str().to_owned(),
            format!("{:.0}", metrics.stale_repo_minutes),
            format!("{:.0}", metrics.worst_delay_s),
            format!("{:.0}", metrics.github_requests),
            format!("{:.0}", metrics.pushes),
            format!("{:.0}", metrics.dropped_webhooks),
        ]
    });
    format_table(header, rows)
}

fn format_bill_tables(bill: &Bill) -> String {
    let operation_rows = bill.operations.iter().map(|(name, count)| [name.to_string(), count.to_string()]);
    let costs = bill.usd.iter().chain([(&"total", &bill.total_usd)]);
    let cost_rows = costs.map(|(name, usd)| [name.to_string(), format!("{usd:.2}")]);
    format!(
        "{}\n\n{}",
        format_table(["AWS OPERATIONS", "A MONTH"], operation_rows),
        format_table(["AWS BILL", "USD A MONTH"], cost_rows)
    )
}
