#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StoreError {
    #[error("another writer changed the record first")]
    Conflict,
    /// A write that fails with this error may still have been applied.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The operation exceeded a limit on throughput, and may be repeated as it is.
    #[error("the store is throttling requests: {0}")]
    Throttled(String),
}
