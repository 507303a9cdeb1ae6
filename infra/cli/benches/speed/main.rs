//! Times the built programs and comparable programs. `infra/bench` runs these benchmarks, and `docs/performance.md`
//! has the results.
#![allow(clippy::unwrap_used)]

mod checkout;
mod console;
mod features;
mod git_sweep;
#[expect(dead_code, reason = "only the tests use some of the harness")]
#[path = "../../tests/cli/harness.rs"]
mod harness;
mod lambda;
mod measurement;
mod notifications;
mod operations;
mod policy;
mod pushes;
mod scale;
mod server;

use futures::FutureExt;

#[tokio::main]
async fn main() {
    let selected_names: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let benchmarks = [
        ("lambda", lambda::measure_receiver().boxed_local()),
        ("throughput", server::measure_throughput().boxed_local()),
        ("latency", server::measure_latency().boxed_local()),
        ("sync", features::measure_sync().boxed_local()),
        ("plan", features::measure_plan().boxed_local()),
        ("windows", features::measure_windows().boxed_local()),
        ("sites", scale::measure_sites().boxed_local()),
        ("console", console::measure_console().boxed_local()),
        ("dead", scale::measure_dead_letters().boxed_local()),
        ("router", scale::measure_router().boxed_local()),
        ("monorepo", scale::measure_monorepo().boxed_local()),
        ("git", git_sweep::measure_git_sweep().boxed_local()),
        ("checkout", checkout::measure_checkout().boxed_local()),
        ("gates", policy::measure_gates().boxed_local()),
        ("tags", policy::measure_tags().boxed_local()),
        ("notifications", notifications::measure_notifications().boxed_local()),
    ];
    for (name, benchmark) in benchmarks {
        if selected_names.is_empty() || selected_names.iter().any(|selected| selected == name) {
            println!("\n{name}");
            benchmark.await;
        }
    }
}
