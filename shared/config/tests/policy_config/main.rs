//! The keys of deploy policy, of previews and `exclude`.
#![cfg(test)]

mod errors;
mod fixture;
mod freeze;
mod promotion;
mod site_keys;
mod tags;
