//! A recursive descent parser from the text of a rules file to its syntax tree.

mod character;
mod cursor;
mod error;
mod parser;
mod path;
mod queue;
mod term;

pub(crate) use cursor::Strictness;
pub use error::SyntaxError;
pub(crate) use parser::{normalize_source, parse_program};
