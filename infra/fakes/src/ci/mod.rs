//! The fake CI server.

mod jenkins;
mod server;
mod state;

pub use server::Ci;
pub use state::{CiState, Job, JobStatus};
