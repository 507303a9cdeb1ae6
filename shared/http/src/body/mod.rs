//! Reads a request's body within limits on size, time and shared memory.

mod memory;
mod reader;

pub(crate) use reader::{BufferedBody, LazyBody, discard_body, read_body};
