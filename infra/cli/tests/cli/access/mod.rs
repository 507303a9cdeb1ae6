//! Named tokens, the audit log, sessions and rotation.

mod client;
mod rotation;
mod routes;
mod sessions;
mod tokens;
