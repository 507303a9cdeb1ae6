//! `headsync route`: runs routing rules on spool files, without a server or a store.

mod command;
mod effects;
mod file_router;
mod spool;

pub use command::{Args, route_files};
