/// The text may quote the source's response, so the caller masks it.
#[derive(Debug, thiserror::Error)]
pub enum CheckoutError {
    /// The connection to the source failed, or the source answered with a server error.
    #[error("{0}")]
    Unavailable(String),
    /// git failed for another reason, or the commit cannot be written to a directory.
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
