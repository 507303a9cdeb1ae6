//! One contract for every source, and the tests that need a Gitea, a GitLab or a TLS server.

#![cfg(test)]

mod adapter;
mod contract;
mod diffs;
mod drivers;
mod faults;
mod forge_features;
mod github;
mod gitlab;
mod history;
mod network;
mod releases;
mod webhooks;
