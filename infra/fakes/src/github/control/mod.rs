//! The methods by which a test changes the checks, tags and comments of the fake GitHub.

mod checks;
mod comments;
mod tags;
