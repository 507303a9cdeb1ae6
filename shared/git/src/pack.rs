//! A pack in memory, indexed by object id.
//!
//! The pack's checksum is not verified: every object is found by the hash of its content.

use std::cell::Cell;
use std::collections::HashMap;
use std::path::PathBuf;

use gix_hash::{ObjectId, oid};
use gix_object::Kind;
use gix_pack::data::decode::entry::{Outcome, ResolvedBase};
use gix_pack::data::{DecodeLimits, Entry, File, header};
use gix_zlib::Inflate;

use crate::error::{DecodeError, check_limit};

// The limits fit a worker with 256 MB of memory.
const MAX_OBJECT_COUNT: usize = 200_000;
const MAX_OBJECT_BYTES: u64 = 32 << 20;
/// Bounds the CPU time spent on a pack. An object counts once for each delta that was applied to produce it.
const MAX_DECODED_BYTES: usize = 1 << 30;
/// Each pass resolves at least one level of deltas that precede their base. Git's default chain length is 50.
const MAX_PASS_COUNT: usize = 64;

pub(crate) struct Pack {
    file: File<Vec<u8>>,
    entries: HashMap<ObjectId, (Kind, Entry)>,
    inflate: Inflate,
    decoded_bytes: usize,
}

impl Pack {
    pub fn parse(data: Vec<u8>, hash_kind: gix_hash::Kind) -> Result<Self, DecodeError> {
        let limits = DecodeLimits {
            max_entry_bytes: Some(MAX_OBJECT_BYTES),
            max_decode_workspace_bytes: Some(2 * MAX_OBJECT_BYTES),
        };
        let file = File::from_data(data, PathBuf::new(), hash_kind).map_err(DecodeError::from_cause)?;
        check_limit(file.num_objects() as usize, MAX_OBJECT_COUNT, "objects")?;
        let file = file.with_decode_limits(limits);
        let mut pack = Self { file, entries: HashMap::new(), inflate: Inflate::default(), decoded_bytes: 0 };
        let deltas = pack.index_whole_objects()?;
        pack.index_deltas(deltas)?;
        Ok(pack)
    }

    pub fn get_hash_kind(&self) -> gix_hash::Kind {
        self.file.object_hash()
    }

    pub fn get_kind(&self, id: &oid) -> Option<Kind> {
        self.entries.get(id).map(|(kind, _)| *kind)
    }

    /// Fails unless the pack has an object `id` of `expected_kind`.
    pub fn read_object(&mut self, id: &oid, expected_kind: Kind) -> Result<Vec<u8>, DecodeError> {
        let Some((_, entry)) = self.entries.get(id).filter(|(kind, _)| *kind == expected_kind).cloned() else {
            return Err(DecodeError::from_cause(format_args!("the pack has no {expected_kind} {id}")));
        };
        let mut data = Vec::new();
        self.decode_entry(entry, &mut data)?;
        Ok(data)
    }

    /// Returns the remaining entries, which are deltas.
    fn index_whole_objects(&mut self) -> Result<Vec<Entry>, DecodeError> {
        let mut deltas = Vec::new();
        let mut data = Vec::new();
        let mut offset = header::SIZE as u64;
        for _ in 0..self.file.num_objects() {
            let entry = self.file.entry(offset).map_err(DecodeError::from_cause)?;
            check_limit(entry.decompressed_size as usize, MAX_OBJECT_BYTES as usize, "bytes in one object")?;
            let compressed_size = self
                .file
                .decompress_entry_into(&entry, &mut self.inflate, &mut data)
                .map_err(DecodeError::from_cause)?;
            self.count_decoded_bytes(data.len())?;
            offset = entry.data_offset + compressed_size as u64;
            match entry.header.as_kind() {
                Some(kind) => self.insert_object(entry, kind, &data)?,
                None => deltas.push(entry),
            }
        }
        Ok(deltas)
    }

    fn index_deltas(&mut self, mut deltas: Vec<Entry>) -> Result<(), DecodeError> {
        let mut data = Vec::new();
        for _ in 0..MAX_PASS_COUNT {
            for entry in std::mem::take(&mut deltas) {
                match self.decode_entry(entry.clone(), &mut data)? {
                    Some(outcome) => self.insert_object(entry, outcome.kind, &data)?,
                    None => deltas.push(entry),
                }
            }
        }
        if deltas.is_empty() { Ok(()) } else { Err(DecodeError::from_cause("the pack has a delta without a base")) }
    }

    fn insert_object(&mut self, entry: Entry, kind: Kind, data: &[u8]) -> Result<(), DecodeError> {
        let id = gix_object::compute_hash(self.get_hash_kind(), kind, data).map_err(DecodeError::from_cause)?;
        // A duplicate must not replace the first entry, of which it may be a delta.
        self.entries.entry(id).or_insert((kind, entry));
        Ok(())
    }

    /// Returns `None` if `entry` is a delta whose base is not indexed yet.
    fn decode_entry(&mut self, entry: Entry, data: &mut Vec<u8>) -> Result<Option<Outcome>, DecodeError> {
        let is_base_missing = Cell::new(false);
        let result = self.file.decode_entry(
            entry,
            data,
            &mut self.inflate,
            &|id, _| {
                let base = self.entries.get(id).map(|(_, entry)| ResolvedBase::InPack(entry.clone()));
                is_base_missing.set(base.is_none());
                Ok(base)
            },
            &mut gix_pack::cache::Never,
        );
        if is_base_missing.get() {
            return Ok(None);
        }
        let outcome = result.map_err(DecodeError::from_cause)?;
        self.count_decoded_bytes(data.len().saturating_mul(outcome.num_deltas.max(1) as usize))?;
        Ok(Some(outcome))
    }

    fn count_decoded_bytes(&mut self, byte_count: usize) -> Result<(), DecodeError> {
        self.decoded_bytes = self.decoded_bytes.saturating_add(byte_count);
        check_limit(self.decoded_bytes, MAX_DECODED_BYTES, "decoded bytes")
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::Compression;
    use flate2::write::ZlibEncoder;
    use gix_hash::Kind::Sha1;
    use gix_pack::data::Version;
    use gix_pack::data::entry::Header;

    use super::*;

    fn build_pack(entries: &[(Header, &[u8])]) -> Vec<u8> {
        let mut pack = header::encode(Version::V2, entries.len() as u32).to_vec();
        for (header, data) in entries {
            header.write_to(data.len() as u64, &mut pack).unwrap();
            let mut encoder = ZlibEncoder::new(&mut pack, Compression::fast());
            encoder.write_all(data).unwrap();
            encoder.finish().unwrap();
        }
        pack.extend([0; 20]);
        pack
    }

    fn compute_blob_id(data: &[u8]) -> ObjectId {
        gix_object::compute_hash(Sha1, Kind::Blob, data).unwrap()
    }

    fn build_delta_header(base: &[u8]) -> Header {
        Header::RefDelta { base_id: compute_blob_id(base) }
    }

    #[test]
    fn deltas_may_precede_their_bases() {
        // Each delta is the base's size, the result's size, a copy of the base, and an insertion of one byte.
        let entries: [(_, &[u8]); _] = [
            (build_delta_header(b"ab"), b"\x02\x03\x90\x02\x01c"),
            (build_delta_header(b"a"), b"\x01\x02\x90\x01\x01b"),
            (Header::Blob, b"a"),
        ];
        let mut pack = Pack::parse(build_pack(&entries), Sha1).unwrap();
        assert_eq!(pack.read_object(&compute_blob_id(b"abc"), Kind::Blob).unwrap(), b"abc");
        assert!(pack.read_object(&compute_blob_id(b"abc"), Kind::Tree).is_err());
        assert!(Pack::parse(build_pack(&entries[..2]), Sha1).is_err());
    }

    #[test]
    fn declared_sizes_are_checked_before_allocation() {
        let parse = |data| Pack::parse(data, Sha1).err().unwrap().to_string();
        let mut numerous = header::encode(Version::V2, MAX_OBJECT_COUNT as u32 + 1).to_vec();
        numerous.resize(2 * MAX_OBJECT_COUNT, 0);
        assert!(parse(numerous).contains("200000 objects"));

        let mut large = header::encode(Version::V2, 1).to_vec();
        Header::Blob.write_to(1 << 40, &mut large).unwrap();
        large.extend([0; 40]);
        assert!(parse(large).contains("bytes in one object"));

        // The result's size is 2^35.
        let large_delta = b"\x01\x80\x80\x80\x80\x80\x01\x90\x01";
        assert!(parse(build_pack(&[(Header::Blob, b"a"), (build_delta_header(b"a"), large_delta)])).contains("limit"));
    }
}
