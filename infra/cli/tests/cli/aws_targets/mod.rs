//! The targets on AWS, through the built command. `headsync-aws-targets` tests each request and response.

mod emulated;
mod mocked;
