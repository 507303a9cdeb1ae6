//! Coalesces many calls for one destination into one outgoing request.
//!
//! [`DebouncerStore::add_call`] opens or extends the destination's window, which schedules
//! `Task::SendCall`. [`CallHandler`] then sends the request, with a lease, retries and a dead letter.

mod call_request;
mod handler;
mod state;
mod store;
mod window_status;

pub use call_request::{CallBody, CallRequest, MAX_WAIT};
pub use handler::CallHandler;
pub use state::{Debouncer, InFlightRequest, PendingRequest};
pub use store::DebouncerStore;
pub use window_status::{WindowState, WindowStatus};
