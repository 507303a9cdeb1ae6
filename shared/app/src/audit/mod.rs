//! The audit log: who changed what, and which attempts were refused.

mod entry;
mod log;

pub use entry::{AuditEntry, AuditOutcome, Channel};
pub use log::{AuditLog, StartedEntry};
