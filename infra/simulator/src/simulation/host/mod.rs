//! The simulated APIs of the git hosts: slow, rate-limited, lagging and sometimes wrong.

pub(super) mod api;
mod app_api;
mod checks;
mod request;
mod workflow_api;

pub use api::SimulatedHost;
