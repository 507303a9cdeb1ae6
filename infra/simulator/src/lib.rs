//! Runs the production code against simulated services on a virtual clock. A seed reproduces a run exactly.
//!
//! - [`simulation`] models the git hosts, DynamoDB, SQS, Lambda and the targets, with fault injection.
//! - [`checker`] verifies invariants against what those services recorded and what operators are shown.
//! - [`scenario`] holds what `headsync simulate` runs.
//! - [`contract`] is the test suite that every store must pass, including the simulated one.

pub mod checker;
pub mod contract;
pub mod scenario;
pub mod simulation;
