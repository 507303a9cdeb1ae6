//! The parts of the OpenAPI description that no single handler declares.

mod document;
pub(crate) mod site_schema;
mod variants;

pub(crate) use document::complete_document;
