//! One text file for each attempt, within a total size.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use headsync_model::RolloutId;
use headsync_targets::{CommandLogs, LogChunk, LogCursor, LogKey};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

const MAX_CHUNK_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy)]
pub(crate) struct LogLimits {
    max_bytes: u64,
    max_file_count: usize,
}

impl LogLimits {
    pub const DEFAULT: Self = Self { max_bytes: 256 << 20, max_file_count: 10_000 };
}

pub(crate) struct LogStore {
    directory: PathBuf,
    limits: LogLimits,
    index: Mutex<LogIndex>,
}

#[derive(Default)]
struct LogIndex {
    /// By attempt id, which is the start time in microseconds, made unique.
    files: BTreeMap<u64, LogFile>,
    /// By the digest of a [`LogKey`].
    latest_attempts: HashMap<String, u64>,
    total_bytes: u64,
}

struct LogFile {
    key_digest: String,
    /// Without the step of a sync. `None` for the log of an earlier release.
    payload_id: Option<String>,
    size: u64,
    is_complete: bool,
}

/// A failed write ends the log, but not the attempt. Dropping the writer marks the log as complete.
pub(crate) struct LogWriter {
    store: Arc<LogStore>,
    attempt: u64,
    file: Option<File>,
}

impl LogIndex {
    fn insert_file(&mut self, attempt: u64, file: LogFile) {
        let latest = self.latest_attempts.entry(file.key_digest.clone()).or_default();
        *latest = attempt.max(*latest);
        self.total_bytes += file.size;
        self.files.insert(attempt, file);
    }

    /// Removes the oldest complete log. A site's latest goes last, so that a busy site does not evict a quiet one's.
    fn remove_oldest_file(&mut self) -> Option<(u64, LogFile)> {
        let is_latest = |attempt: &u64, file: &LogFile| self.latest_attempts.get(&file.key_digest) == Some(attempt);
        let mut complete_files = self.files.iter().filter(|(_, file)| file.is_complete);
        let superseded = complete_files.clone().find(|(attempt, file)| !is_latest(attempt, file));
        let attempt = *superseded.or_else(|| complete_files.next())?.0;
        let file = self.files.remove(&attempt)?;
        if self.latest_attempts.get(&file.key_digest) == Some(&attempt) {
            self.latest_attempts.remove(&file.key_digest);
        }
        self.total_bytes -= file.size;
        Some((attempt, file))
    }
}

impl LogStore {
    pub fn new(directory: PathBuf, limits: LogLimits) -> Self {
        Self { directory, limits, index: Mutex::default() }
    }

    /// Adds the logs of earlier servers.
    pub fn load_index(&self) -> io::Result<()> {
        let entries = match self.directory.read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            entries => entries?,
        };
        let mut index = self.lock_index();
        for entry in entries {
            let entry = entry?;
            if let Some((attempt, file)) = entry.file_name().to_str().and_then(parse_file_name) {
                index.insert_file(attempt, LogFile { size: entry.metadata()?.len(), ..file });
            }
        }
        self.evict_files(&mut index);
        Ok(())
    }

    pub fn create_log(self: &Arc<Self>, key: &LogKey, payload_id: &str) -> LogWriter {
        let payload_id = Some(RolloutId::strip_sync_step(payload_id).to_owned());
        let log_file = LogFile { key_digest: compute_key_digest(key), payload_id, size: 0, is_complete: false };
        let mut index = self.lock_index();
        let next_attempt = index.files.last_key_value().map_or(0, |(attempt, _)| attempt.saturating_add(1));
        let attempt = next_attempt.max(Timestamp::now().as_microsecond().unsigned_abs());
        let directory = DirBuilder::new().recursive(true).mode(0o700).create(&self.directory);
        let file = directory.and_then(|()| File::create_new(self.get_path(attempt, &log_file)));
        let file = file.inspect_err(|error| tracing::warn!(site = key.site, %error, "cannot create a command's log"));
        index.insert_file(attempt, log_file);
        self.evict_files(&mut index);
        LogWriter { store: Arc::clone(self), attempt, file: file.ok() }
    }

    fn evict_files(&self, index: &mut LogIndex) {
        while (index.total_bytes > self.limits.max_bytes || index.files.len() > self.limits.max_file_count)
            && let Some((attempt, file)) = index.remove_oldest_file()
        {
            _ = fs::remove_file(self.get_path(attempt, &file));
        }
    }

    fn get_path(&self, attempt: u64, file: &LogFile) -> PathBuf {
        let suffix = file.payload_id.as_ref().map(|id| format!("-{id}")).unwrap_or_default();
        self.directory.join(format!("{attempt}-{}{suffix}.log", file.key_digest))
    }

    fn lock_index(&self) -> MutexGuard<'_, LogIndex> {
        self.index.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl CommandLogs for LogStore {
    fn read_log(&self, key: &LogKey, cursor: Option<LogCursor>) -> io::Result<Option<LogChunk>> {
        let key_digest = compute_key_digest(key);
        let index = self.lock_index();
        let latest = index.latest_attempts.get(&key_digest).map(|&attempt| LogCursor { attempt, offset: 0 });
        let Some(LogCursor { attempt, offset }) = cursor.or(latest) else { return Ok(None) };
        let Some(file) = index.files.get(&attempt).filter(|file| file.key_digest == key_digest) else {
            return Ok(None);
        };
        let (size, is_complete) = (file.size, file.is_complete);
        let path = self.get_path(attempt, file);
        drop(index);

        let mut file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let offset = file.seek(SeekFrom::Start(offset.min(size)))?;
        let mut bytes = Vec::new();
        file.take(MAX_CHUNK_BYTES.min(size - offset)).read_to_end(&mut bytes)?;
        let is_partial = bytes.len() as u64 == MAX_CHUNK_BYTES;
        if is_partial {
            // The limit may have split a character.
            bytes.truncate(bytes.len() - bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len()));
        }
        Ok(Some(LogChunk {
            next: LogCursor { attempt, offset: offset + bytes.len() as u64 },
            text: String::from_utf8_lossy(&bytes).into_owned(),
            has_more: is_partial,
            is_running: !is_complete,
        }))
    }

    fn delete_logs(&self, key: &LogKey) -> io::Result<()> {
        let key_digest = compute_key_digest(key);
        let mut index = self.lock_index();
        if !index.latest_attempts.contains_key(&key_digest) {
            return Ok(());
        }
        let files = index.files.iter().filter(|(_, file)| file.key_digest == key_digest);
        let paths: Vec<_> = files.map(|(&attempt, file)| (attempt, self.get_path(attempt, file))).collect();
        for (attempt, path) in paths {
            match fs::remove_file(path) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => index.total_bytes -= index.files.remove(&attempt).map_or(0, |file| file.size),
            }
        }
        index.latest_attempts.remove(&key_digest);
        Ok(())
    }

    fn list_attempts(&self, key: &LogKey, payload_ids: &[String]) -> Vec<u64> {
        let key_digest = compute_key_digest(key);
        let is_selected = |file: &LogFile| {
            file.key_digest == key_digest && file.payload_id.as_ref().is_some_and(|id| payload_ids.contains(id))
        };
        self.lock_index().files.iter().filter(|(_, file)| is_selected(file)).map(|(attempt, _)| *attempt).collect()
    }
}

impl LogWriter {
    pub fn append_text(&mut self, text: &str) {
        let Some(file) = &mut self.file else { return };
        if let Err(error) = file.write_all(text.as_bytes()) {
            tracing::warn!(%error, "cannot write a command's log, so the rest of its output is discarded");
            self.file = None;
            return;
        }
        let mut index = self.store.lock_index();
        index.total_bytes += text.len() as u64;
        index.files.entry(self.attempt).and_modify(|file| file.size += text.len() as u64);
        self.store.evict_files(&mut index);
    }
}

impl Drop for LogWriter {
    fn drop(&mut self) {
        self.store.lock_index().files.entry(self.attempt).and_modify(|file| file.is_complete = true);
    }
}

fn compute_key_digest(key: &LogKey) -> String {
    hex::encode(&Sha256::digest(format!("{}/{}/{}", key.site, key.repo_id, key.pull_request.unwrap_or(0)))[..16])
}

fn parse_file_name(name: &str) -> Option<(u64, LogFile)> {
    let mut parts = name.strip_suffix(".log")?.splitn(3, '-');
    let attempt = parts.next()?.parse().ok()?;
    let key_digest = parts.next()?.into();
    Some((attempt, LogFile { key_digest, payload_id: parts.next().map(str::to_owned), size: 0, is_complete: true }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_key(site: &str) -> LogKey {
        LogKey { site: site.into(), repo_id: 1, pull_request: None }
    }

    #[test]
    fn superseded_logs_are_evicted_first_and_the_rest_survive_a_restart() {
        for limits in [LogLimits { max_bytes: 20, max_file_count: 9 }, LogLimits { max_bytes: 99, max_file_count: 3 }] {
            let directory = tempfile::tempdir().unwrap();
            let store = Arc::new(LogStore::new(directory.path().into(), limits));
            store.create_log(&create_key("quiet"), "1-1-0").append_text("only 0");
            for number in 1..=5 {
                store.create_log(&create_key("busy"), "1-1-0").append_text(&format!("busy {number}"));
            }
            assert_eq!(directory.path().read_dir().unwrap().count(), 3);

            let store = LogStore::new(directory.path().into(), limits);
            store.load_index().unwrap();
            let read_text = |site| store.read_log(&create_key(site), None).unwrap().unwrap().text;
            assert_eq!([read_text("quiet"), read_text("busy")], ["only 0", "busy 5"]);
        }
    }

    #[test]
    fn chunks_end_at_character_boundaries_and_belong_to_one_site() {
        let directory = tempfile::tempdir().unwrap();
        let store = Arc::new(LogStore::new(directory.path().into(), LogLimits::DEFAULT));
        let (key, text) = (create_key("docs"), "€".repeat(100_000));
        store.create_log(&key, "1-1-0").append_text(&text);
        let first = store.read_log(&key, None).unwrap().unwrap();
        let second = store.read_log(&key, Some(first.next)).unwrap().unwrap();
        assert!(first.has_more && !second.has_more && first.text + &second.text == text);
        assert!(store.read_log(&create_key("other"), Some(first.next)).unwrap().is_none());
    }
}
