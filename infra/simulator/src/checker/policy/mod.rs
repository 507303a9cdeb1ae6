//! The invariants of a site's policy. Nothing here calls the application's policy code: each gate is evaluated
//! again from what the host, the targets and the operators did.

mod admission;
mod convergence;
mod coverage;
mod facts;
mod gates;
mod log;
mod ordering;
mod timeline;
mod verdict;

pub use coverage::{Coverage, CoverageMark};
pub use log::{CheckRule, PolicyLog, PolicySpec, UPSTREAM_SITE};
pub use verdict::check_policy;
