//! The routing rules.

mod expiry;
mod failure;
mod helpers;
mod order;
mod rules;
