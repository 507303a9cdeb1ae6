#![cfg(test)]

mod client;
mod mock;
mod secrets;
