//! Drives a rollout through its transitions, with no store and no target.

mod commands;
mod confirmation;
mod deploys;
mod fixture;
mod planning;
mod policy;
mod previews;
mod reconfiguration;
