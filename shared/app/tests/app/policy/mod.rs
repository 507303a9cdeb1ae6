//! A site's policy, as its users see it.

mod approval;
mod checks;
mod fleet;
mod freezes;
mod helpers;
mod promotion;
mod releases;
mod rollback;
mod skip_markers;
