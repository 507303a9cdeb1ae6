//! What `deploy` and `doctor` need of an AWS account.

mod account;
mod adoption;
mod parameters;
mod preflight;
mod query;
mod sam;
mod session;
mod stack;
mod worker_limits;

pub use parameters::{ARCHITECTURE, Parameters, parse_assignment};
pub use preflight::check_account;
pub use sam::Sam;
pub use session::{AwsArgs, AwsSession};
pub use stack::{DEFAULT_STACK_NAME, Stack, parse_stack_name};
