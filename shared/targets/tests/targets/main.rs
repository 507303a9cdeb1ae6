//! Each kind of target against a fake builder on loopback.
#![cfg(test)]

mod deploys;
mod fixture;
mod refusals;
