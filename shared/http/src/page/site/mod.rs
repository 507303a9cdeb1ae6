//! The screens and the commands of one site.

mod command_forms;
mod commands;
mod deploy;
mod deploy_list;
mod log;
mod pattern;
mod pipeline;
mod plan;
mod subject;
mod summary;
mod timeline;

pub(super) use commands::{CommandKind, execute_command};
pub(super) use deploy::show_deploy;
pub(super) use deploy_list::show_deploys;
pub(super) use plan::show_plan;
pub(super) use summary::show_site;
pub(super) use timeline::show_timeline;
