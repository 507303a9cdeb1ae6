//! `checkout`, `user` and `headsync logs`, through the built program.
#![allow(clippy::unwrap_used)]

mod checkout;
mod deploys;
mod extra_ca;
mod fixture;
#[expect(dead_code, reason = "these tests use only some of the harness")]
#[path = "../cli/harness.rs"]
mod harness;
mod isolation;
mod logs;
mod teardown;
