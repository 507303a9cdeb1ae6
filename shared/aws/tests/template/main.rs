//! The alarms and the table of `template.yaml`, checked without the emulator.
#![cfg(test)]

mod alarms;
#[path = "../loopback/mod.rs"]
mod loopback;
mod resources;
mod table;
