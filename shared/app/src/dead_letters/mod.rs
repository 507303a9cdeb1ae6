//! Work that has used all of its attempts, and corrupt records.
//!
//! A dead letter is part of the record whose work failed, and lasts until newer work replaces it.

mod bulk_retry;
mod filter;
mod handler;
mod letter;
mod reader;
mod record_reset;

pub use bulk_retry::MAX_SELECTED_LETTERS;
pub use filter::DeadLetterFilter;
pub use handler::DeadLetters;
pub use letter::{DeadLetter, DeadLetterKind, RetryResult};
pub(crate) use reader::count_dead_letters;
pub(crate) use record_reset::RecordReset;
