//! The fifth phase of a chaos run: sites with a policy, under the usual faults. Every webhook can be lost, and in a
//! third of the runs no check or tag webhook arrives.

mod developers;
mod operators;
mod phase;
mod sites;

pub use phase::{run, run_with_coverage};
