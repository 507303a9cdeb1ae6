//! A compressed value of any size: inline in its record if it is small, and otherwise in chunks.

use std::io::{BufWriter, Read, Write};
use std::marker::PhantomData;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use futures::{StreamExt, TryStreamExt, stream};
use headsync_model::{Key, KeyRange};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::chunks::{ChunkSet, WRITE_CONCURRENCY};
use crate::error::Error;
use crate::record::Record;
use crate::record_store::RecordStore;
use crate::store::Item;

const MAX_INLINE_BYTES: usize = 3 << 10;

/// In base64, a chunk is still within DynamoDB's item limit of 400 KB.
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Debug, Serialize, Deserialize)]
#[serde(bound = "", transparent)]
pub struct Blob<T>(Location, #[serde(skip)] PhantomData<fn() -> T>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Location {
    Inline(String),
    Chunks { id: u64, count: usize },
}

impl<T> Clone for Blob<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<T> PartialEq for Blob<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BlobChunk {
    /// Base64. It is empty once the blob has been erased.
    data: String,
    #[serde(rename = "expires")]
    expires_at: Timestamp,
    /// The record that the blob was written for. A purge uses it to find a blob that nothing refers to any more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Key>,
}

impl Record for BlobChunk {
    fn get_expiry(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

impl<T: Serialize + DeserializeOwned + Sync> Blob<T> {
    /// The chunks expire at `expires_at`, so a crash leaks no storage permanently.
    pub async fn put(records: &RecordStore, value: &T, expires_at: Timestamp) -> Result<Self, Error> {
        Self::put_with_owner(records, value, expires_at, None).await
    }

    /// Like [`Self::put`], for a blob that is left to expire when `owner` replaces it.
    pub async fn put_with_owner(
        records: &RecordStore,
        value: &T,
        expires_at: Timestamp,
        owner: Option<&Key>,
    ) -> Result<Self, Error> {
        let bytes = compress_json(value).expect("records have only string keys, and writes to memory cannot fail");
        if bytes.len() <= MAX_INLINE_BYTES {
            return Ok(Self(Location::Inline(BASE64_STANDARD.encode(bytes)), PhantomData));
        }
        let id = records.next_random();
        let parts: Vec<_> = bytes.chunks(CHUNK_BYTES).collect();
        let build_chunk =
            |index: usize| BlobChunk { data: BASE64_STANDARD.encode(parts[index]), expires_at, owner: owner.cloned() };
        build_chunk_set(id, parts.len()).write(records, build_chunk).await?;
        Ok(Self(Location::Chunks { id, count: parts.len() }, PhantomData))
    }

    /// Returns `None` if the blob has expired.
    pub async fn get(&self, records: &RecordStore) -> Result<Option<T>, Error> {
        let (id, parts) = match self.0 {
            Location::Inline(ref data) => (0, vec![data.clone()]),
            Location::Chunks { id, count } => {
                let chunks = records.list::<BlobChunk>(&KeyRange::for_blob(id)).await?;
                let parts: Vec<_> =
                    chunks.into_iter().map(|chunk| chunk.record.data).filter(|data| !data.is_empty()).collect();
                if parts.len() != count {
                    return Ok(None);
                }
                (id, parts)
            }
        };
        decode_parts(parts).map(Some).map_err(|error| Error::CorruptRecord {
            key: KeyRange::for_blob(id).build_key("*"),
            cause: error.to_string(),
        })
    }

    pub async fn delete(&self, records: &RecordStore) -> Result<(), Error> {
        let Location::Chunks { id, count } = self.0 else { return Ok(()) };
        build_chunk_set(id, count).delete(records).await
    }

    /// Shortens the expiry to `expires_at`, and erases the data if that time has passed. Unlike
    /// [`Self::delete`], this needs no delete permission, which the receiver's role lacks.
    pub async fn expire(&self, records: &RecordStore, expires_at: Timestamp) -> Result<(), Error> {
        let Location::Chunks { id, count } = self.0 else { return Ok(()) };
        let expire_chunk = move |chunk: &mut BlobChunk, now| {
            // A missing chunk reads as the default, which this leaves unchanged.
            chunk.expires_at = chunk.expires_at.min(expires_at);
            if expires_at <= now {
                chunk.data.clear();
            }
        };
        let chunks = build_chunk_set(id, count);
        let writes = stream::iter(0..count).map(|index| records.load_and_update(chunks.build_key(index), expire_chunk));
        writes.buffer_unordered(WRITE_CONCURRENCY).try_collect().await
    }
}

/// Deletes the chunks of every blob that the body of `item` refers to, whatever its type of record.
pub async fn delete_referenced_blobs(records: &RecordStore, item: &Item) -> Result<(), Error> {
    // A quote inside a JSON string is escaped, so no stored text can match.
    for (start, _) in item.body.match_indices(r#"{"chunks":{"#) {
        let location = Location::deserialize(&mut serde_json::Deserializer::from_str(&item.body[start..]));
        if let Ok(Location::Chunks { id, count }) = location {
            build_chunk_set(id, count).delete(records).await?;
        }
    }
    Ok(())
}

fn build_chunk_set(id: u64, count: usize) -> ChunkSet {
    ChunkSet::new(KeyRange::for_blob(id), String::new(), count)
}

fn compress_json(value: &impl Serialize) -> std::io::Result<Vec<u8>> {
    let mut encoder = BufWriter::new(DeflateEncoder::new(Vec::new(), Compression::fast()));
    serde_json::to_writer(&mut encoder, value)?;
    encoder.flush()?;
    encoder.into_inner()?.finish()
}

fn decode_parts<T: DeserializeOwned>(parts: Vec<String>) -> Result<T, Box<dyn std::error::Error>> {
    let mut compressed = Vec::new();
    for part in parts {
        BASE64_STANDARD.decode_vec(part, &mut compressed)?;
    }
    let mut json = Vec::new();
    DeflateDecoder::new(&compressed[..]).read_to_end(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}
