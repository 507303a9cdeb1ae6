//! The `jenkins` target.

mod api_types;
mod target;

pub(crate) use target::JenkinsTarget;
