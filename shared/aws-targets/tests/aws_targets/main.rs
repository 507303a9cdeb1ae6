//! Each kind against a mock that validates with botocore. The CLI's tests run the kinds on the emulator.
#![cfg(test)]

mod amplify;
mod codebuild;
mod codepipeline;
mod config_checks;
mod event_bus;
mod fixture;
mod grants;
mod lambda;
mod sigv4;
mod stepfunctions;
