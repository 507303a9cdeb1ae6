//! Limits on the size of a configuration.

use headsync_storage::Error;

/// Parsing a file takes about fifty times its size in memory, so `max_sites` also bounds the file.
const FILE_BYTES_PER_SITE: usize = 100;

/// The largest configuration that the host's smallest process has the memory for.
#[derive(Clone, Copy, Debug)]
pub struct CapacityLimits {
    pub max_sites: usize,
}

impl CapacityLimits {
    pub const UNLIMITED: Self = Self { max_sites: usize::MAX };

    pub(super) fn check_site_count(self, site_count: usize) -> Result<(), Error> {
        check_limit(site_count, self.max_sites, "sites")
    }

    pub(super) fn check_file_size(self, byte_count: usize) -> Result<(), Error> {
        check_limit(byte_count, self.max_sites.saturating_mul(FILE_BYTES_PER_SITE), "bytes of configuration")
    }
}

fn check_limit(count: usize, limit: usize, unit: &str) -> Result<(), Error> {
    if count <= limit {
        return Ok(());
    }
    Err(Error::InvalidRequest(format!(
        "this stack has the memory for {limit} {unit}: use a pattern, or deploy it with `--set Size=large`"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_inclusive() {
        let limits = CapacityLimits { max_sites: 10 };
        assert!(limits.check_site_count(10).is_ok());
        assert!(limits.check_site_count(11).is_err());
        assert!(limits.check_file_size(1000).is_ok());
        assert!(limits.check_file_size(1001).is_err());
    }

    #[test]
    fn unlimited_file_size_does_not_overflow() {
        assert!(CapacityLimits::UNLIMITED.check_file_size(usize::MAX).is_ok());
    }
}
