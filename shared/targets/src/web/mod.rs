//! The HTTP client that the targets, the probe and outbound requests share.

mod client;
mod connection;
mod exchange;
mod guard;
mod response;
mod signature;

pub(crate) use client::{JSON_MEDIA_TYPE, WebClient, parse_header_value};
pub(crate) use connection::send_request;
pub(crate) use exchange::Exchange;
pub use exchange::format_error_text;
pub(crate) use response::{parse_http_date, parse_response_head, read_body};
pub(crate) use signature::Signer;
