//! The queues, in memory. A restart loses their messages, and rebuilds them from the due index.

mod local_queue;
mod poll_backlog;
mod pool;
mod worker;

pub use local_queue::LocalQueue;
pub use worker::QueueWorker;
