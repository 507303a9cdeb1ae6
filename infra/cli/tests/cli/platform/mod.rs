//! The admin API as a platform uses it: sites with their own secrets, conditional changes, purges and errors.

mod clients;
mod customers;
mod errors;
mod requests;
