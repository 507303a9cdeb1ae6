//! The store for one machine, on SQLite.

mod checkpoint;
mod database_file;
mod error;
mod metadata;
mod rows;
mod store;
mod writer;

pub use database_file::DatabaseFile;
pub use error::OpenError;
pub use store::SqliteStore;
