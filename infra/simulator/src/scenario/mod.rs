//! What `headsync simulate` runs.

mod action_loop;
mod activity;
mod baseline;
pub mod bill;
pub mod chaos;
pub mod chart;
pub mod comparison;
mod fleet;
pub mod load;
pub mod outages;
mod parallel;
pub mod policy;
pub mod random_faults;
pub mod reconfiguration;
pub mod sources;
mod staleness;
pub mod throttling;
mod trigger_timing;

pub use parallel::run_seeds;
