//! Compresses an item's body, because DynamoDB bills by size and every sweep reads every repo's record.

use std::cell::RefCell;
use std::io;

use flate2::bufread::DeflateDecoder;
use flate2::{Compress, Compression, Decompress, FlushCompress, Status};

/// Records are too short to compress by themselves, so they refer to these samples.
/// Stored items depend on every byte: another dictionary needs a new format.
const DICTIONARY: &[u8] = include_bytes!("compression.dictionary");

/// A shorter body gains little, and this keeps compression out of the receiver's writes.
const MIN_BODY_BYTES: usize = 128;

thread_local! {
    /// Reused, because a new one for each body fragments glibc's heap with large aligned allocations.
    static COMPRESSOR: RefCell<Compress> = RefCell::new(Compress::new(Compression::default(), false));
}

/// Returns `None` if `body` should be stored uncompressed.
pub fn compress(body: &str) -> Option<Vec<u8>> {
    if body.len() < MIN_BODY_BYTES {
        return None;
    }
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.reset();
        compressor.set_dictionary(DICTIONARY).ok()?;
        // Output that exceeds this capacity would be no gain.
        let mut compressed = Vec::with_capacity(body.len());
        let status = compressor.compress_vec(body.as_bytes(), &mut compressed, FlushCompress::Finish).ok()?;
        (status == Status::StreamEnd).then_some(compressed)
    })
}

pub fn decompress(compressed: &[u8]) -> io::Result<String> {
    let mut decompressor = Decompress::new(false);
    decompressor.set_dictionary(DICTIONARY)?;
    io::read_to_string(DeflateDecoder::new_with_decompress(compressed, decompressor))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dictionary_never_changes() {
        use sha2::{Digest, Sha256};
        assert_eq!(hex::encode(&Sha256::digest(DICTIONARY)[..8]), "a49fafda77b16596");
    }

    #[test]
    fn output_does_not_depend_on_earlier_bodies() {
        let body = String::from_utf8_lossy(DICTIONARY);
        let expected = compress(&body).unwrap();
        compress(&"another body ".repeat(100)).unwrap();
        assert_eq!(compress(&body).unwrap(), expected);
    }

    #[test]
    fn body_round_trips_and_truncated_input_is_rejected() {
        let mut rng = fastrand::Rng::with_seed(1);
        let random_text: String = std::iter::repeat_with(|| rng.char(..)).take(90_000).collect();
        for body in [String::from_utf8_lossy(DICTIONARY).as_ref(), &random_text] {
            let compressed = compress(body).unwrap();
            assert_eq!(decompress(&compressed).unwrap(), body);
            assert!(decompress(&compressed[..compressed.len() / 2]).is_err());
        }
    }
}
