//! The simulated deploy targets and HTTP destinations.

pub(super) mod api;
mod builder;

pub use api::SimulatedTargets;
pub use builder::BUILD_TIMEOUT;
