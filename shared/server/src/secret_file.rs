//! Generates secrets, and writes them to files.

use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use tempfile::NamedTempFile;

pub fn generate_secret_bytes() -> Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("the system's random number generator failed: {error}"))?;
    Ok(bytes)
}

/// Atomically writes a file that only its owner can read. An existing file is kept, because its secret may be in use.
pub fn create_secret_file(path: &Path, line: &str) -> Result<()> {
    match write_new_file(path, line) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        result => result.with_context(|| format!("cannot write {}", path.display())),
    }
}

fn write_new_file(path: &Path, line: &str) -> std::io::Result<()> {
    let mut file = NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path))?;
    writeln!(file, "{line}")?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    Ok(())
}
