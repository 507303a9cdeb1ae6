//! The `fetch` command.

use gix_hash::ObjectId;
use gix_packetline::BandRef;

use crate::advertisement::Advertisement;
use crate::error::DecodeError;
use crate::packet::PacketReader;

/// How git refuses an object that it does not have.
const MISSING_OBJECT_MESSAGE: &str = "not our ref";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ObjectFilter {
    All,
    /// A server without `filter` sends the blobs regardless.
    OmitBlobs,
    /// Commits up to `depth` generations. A server without `filter` sends their contents too.
    OnlyCommits {
        depth: usize,
    },
}

/// Requests the object `id` and what `filter` selects.
pub(crate) fn build_arguments(id: ObjectId, filter: ObjectFilter, advertisement: Advertisement) -> Vec<String> {
    let mut arguments = vec![format!("want {id}")];
    let (depth, filter_spec) = match filter {
        ObjectFilter::All => (1, None),
        ObjectFilter::OmitBlobs => (1, Some("blob:none")),
        ObjectFilter::OnlyCommits { depth } => (depth.max(1), Some("tree:0")),
    };
    if advertisement.has_shallow {
        arguments.push(format!("deepen {depth}"));
    }
    if advertisement.has_filter {
        arguments.extend(filter_spec.map(|spec| format!("filter {spec}")));
    }
    arguments.extend(["ofs-delta", "no-progress", "done"].map(str::to_owned));
    arguments
}

/// Returns the pack in a response, or `None` if the server does not have the requested object.
pub(crate) fn extract_pack(body: &[u8]) -> Result<Option<Vec<u8>>, DecodeError> {
    match read_packfile_section(body) {
        Err(DecodeError::Remote(message)) if message.contains(MISSING_OBJECT_MESSAGE) => Ok(None),
        pack => pack.map(Some),
    }
}

fn read_packfile_section(body: &[u8]) -> Result<Vec<u8>, DecodeError> {
    let mut reader = PacketReader::new(body)?;
    while reader.read_line()?.ok_or_else(|| DecodeError::from_cause("it has no packfile section"))? != b"packfile" {}

    let mut pack = Vec::with_capacity(body.len());
    while let Some(packet) = reader.read_packet()? {
        match packet.decode_band().map_err(DecodeError::from_cause)? {
            BandRef::Data(data) => pack.extend_from_slice(data),
            BandRef::Progress(_) => {}
            BandRef::Error(message) => return Err(DecodeError::from_remote_message(message)),
        }
    }
    reader.check_end()?;
    Ok(pack)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::packet::format_packets;

    #[test]
    fn only_a_missing_object_is_none() {
        let extract = |lines: &[&str]| extract_pack(&format_packets(lines));
        assert_eq!(extract(&["ERR upload-pack: not our ref 1234"]), Ok(None));
        assert_eq!(extract(&["ERR access denied"]), Err(DecodeError::Remote("access denied".into())));
        assert_eq!(extract(&["packfile", "\x03aborting"]), Err(DecodeError::Remote("aborting".into())));
        assert_eq!(extract(&["packfile", "\x01PACK"]), Err(DecodeError::Truncated));
        assert!(extract(&["shallow-info", "0000"]).is_err());
    }

    #[test]
    fn progress_is_not_part_of_the_pack() {
        let body = format_packets(&["shallow-info", "0001", "packfile", "\x01a", "\x02Counting", "\x01b", "0000"]);
        assert_eq!(extract_pack(&body), Ok(Some(b"a\nb\n".into())));
    }
}
