//! The capabilities that a server lists at `info/refs`.

use gix_hash::Kind;

use crate::error::DecodeError;
use crate::packet::PacketReader;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Advertisement {
    pub hash_kind: Kind,
    /// Whether `ls-refs` can name the default branch of an empty repo.
    pub has_unborn: bool,
    pub has_shallow: bool,
    pub has_filter: bool,
}

impl Advertisement {
    /// What `ls-refs` assumes of a repo whose advertisement has not been read.
    pub const ASSUMED: Self = Self { hash_kind: Kind::Sha1, has_unborn: true, has_shallow: true, has_filter: false };

    pub fn parse(body: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = PacketReader::new(body)?;
        let mut first_line = reader.read_line()?;
        // Most forges send protocol v0's service header in v2 too.
        if first_line.is_some_and(|line| line.starts_with(b"# service=")) {
            reader.read_line()?;
            first_line = reader.read_line()?;
        }
        if first_line != Some(b"version 2") {
            return Err(DecodeError::Unsupported("protocol v2, or a proxy removes the Git-Protocol header"));
        }

        let mut advertisement = Self { has_unborn: false, has_shallow: false, ..Self::ASSUMED };
        while let Some(line) = reader.read_line()? {
            let line = String::from_utf8_lossy(line);
            let Some((key, value)) = line.split_once('=') else { continue };
            let has_feature = |name| value.split(' ').any(|feature| feature == name);
            match key {
                "ls-refs" => advertisement.has_unborn = has_feature("unborn"),
                "fetch" => {
                    advertisement.has_shallow = has_feature("shallow");
                    advertisement.has_filter = has_feature("filter");
                }
                "object-format" => {
                    advertisement.hash_kind =
                        value.parse().map_err(|_| DecodeError::Unsupported("the object formats sha1 and sha256"))?;
                }
                _ => {}
            }
        }
        Ok(advertisement)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::packet::format_packets;

    #[test]
    fn service_header_is_optional() {
        let lines = ["# service=git-upload-pack", "0000", "version 2", "ls-refs", "fetch=shallow filter", "0000"];
        let expected = Advertisement { has_unborn: false, has_filter: true, ..Advertisement::ASSUMED };
        assert_eq!(Advertisement::parse(&format_packets(&lines)), Ok(expected));
        assert_eq!(Advertisement::parse(&format_packets(&lines[2..])), Ok(expected));
    }

    #[test]
    fn protocol_v0_is_unsupported() {
        let body = format_packets(&["# service=git-upload-pack", "0000", &format!("{:040} HEAD", 1), "0000"]);
        assert!(Advertisement::parse(&body).unwrap_err().to_string().contains("protocol v2"));
    }
}
