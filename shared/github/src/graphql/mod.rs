//! Reads up to a hundred branch heads in one query, with their pull requests, tags and checks. Each repo succeeds or
//! fails independently, and a failure of its tags or checks does not affect its head. A second query lists the most
//! recently pushed repos.

mod checks;
mod connection;
mod heads;
mod query;
mod recent_pushes;
mod response;
mod tags;

pub(crate) use heads::parse_heads;
pub(crate) use query::{build_heads_query, build_url};
pub(crate) use recent_pushes::{build_recent_pushes_query, parse_recent_pushes};
