//! A comment on a pull request.

/// A comment that was written with the credential that read it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    pub id: u64,
    pub body: String,
}
