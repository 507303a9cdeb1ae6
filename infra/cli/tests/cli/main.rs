//! The built command, against real servers and against the stack on the emulator.
#![cfg(test)]

mod actions;
mod app;
mod archives;
mod backup;
mod builders;
mod commands;
mod debounce;
mod enterprise;
mod faults;
mod fixture;
mod harness;
mod install;
mod leaks;
mod limits;
mod manual;
mod operate;
mod restart;
mod rollouts;
mod route;
mod selectors;
mod serve;
mod services;
mod site_commands;
mod smoke;
mod source_routes;
mod source_setup;
mod sources;
mod stack;
mod sync;
mod transfer;
mod vps;
mod webhooks;
