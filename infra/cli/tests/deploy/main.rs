//! `deploy`, `doctor` and signed requests, through the built command, against a mock of AWS and a stub of SAM.
#![cfg(test)]

mod adoption;
mod fixture;
mod mock_aws;
mod parameters;
mod preflight;
mod profiles;
mod signatures;
