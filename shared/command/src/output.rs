//! Masks and bounds a command's output on its way to the log.

use std::collections::VecDeque;
use std::sync::Arc;

use headsync_secrets::{MAX_SECRET_BYTES, Secrets};
use secrecy::{ExposeSecret, SecretString};

use crate::log_store::LogWriter;

/// How much of the start of the output is logged as it arrives.
const HEAD_BYTES: usize = 4 << 20;

/// How much of the end of a longer output is logged when the attempt ends.
const TAIL_BYTES: usize = 512 << 10;

/// How much of the end of the output goes into an error.
const EXCERPT_BYTES: usize = 600;

/// Dropping it flushes the output, so the log of a cancelled attempt is complete.
pub(crate) struct OutputRecorder<'a> {
    secrets: &'a Secrets,
    private_values: Vec<Arc<SecretString>>,
    log: LogWriter,
    head_length: usize,
    /// The end of the head, if it may be the start of a secret or of a character.
    pending: Vec<u8>,
    tail: VecDeque<u8>,
    omitted_length: usize,
    /// The end of what was logged.
    excerpt: String,
}

impl<'a> OutputRecorder<'a> {
    pub fn new(secrets: &'a Secrets, log: LogWriter) -> Self {
        Self {
            secrets,
            private_values: Vec::new(),
            log,
            head_length: 0,
            pending: Vec::new(),
            tail: VecDeque::new(),
            omitted_length: 0,
            excerpt: String::new(),
        }
    }

    /// `values` are masked in addition to the configured secrets.
    pub fn add_private_values(&mut self, values: impl IntoIterator<Item = Arc<SecretString>>) {
        self.private_values.extend(values);
    }

    pub fn write_output(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(HEAD_BYTES - self.head_length));
        self.tail.extend(tail);
        let excess_length = self.tail.len().saturating_sub(TAIL_BYTES + MAX_SECRET_BYTES);
        self.tail.drain(..excess_length);
        self.omitted_length += excess_length;
        if head.is_empty() {
            return;
        }
        self.head_length += head.len();
        let bytes = [&self.pending, head].concat();
        // The last bytes may be an incomplete character.
        let suffix_length = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let (bytes, suffix) = bytes.split_at(bytes.len() - suffix_length);
        let text = String::from_utf8_lossy(bytes);
        let (complete, rest) = text.split_at(self.secrets.find_maskable_length(&text, &self.expose_private_values()));
        self.pending = [rest.as_bytes(), suffix].concat();
        self.append_to_log(&self.mask_text(complete));
    }

    /// Logs what was held back. Call it after the last output.
    pub fn flush_output(&mut self) {
        let mut bytes = std::mem::take(&mut self.pending);
        if std::mem::take(&mut self.omitted_length) == 0 {
            bytes.extend(std::mem::take(&mut self.tail));
            return self.append_to_log(&self.mask_text(&String::from_utf8_lossy(&bytes)));
        }
        // The omission may have split a secret on either side, so `pending` and the start of the tail are dropped.
        let tail = Vec::from(std::mem::take(&mut self.tail));
        let tail = self.mask_text(&String::from_utf8_lossy(&tail));
        self.write_notice("the middle of the output was omitted");
        self.append_to_log(&tail[tail.ceil_char_boundary(MAX_SECRET_BYTES)..]);
    }

    /// Logs a line of headsync's own. Call it before the first output, or after [`Self::flush_output`].
    pub fn write_notice(&mut self, text: &str) {
        let separator = if self.excerpt.is_empty() || self.excerpt.ends_with('\n') { "" } else { "\n" };
        self.append_to_log(&self.mask_text(&format!("{separator}headsync: {text}\n")));
    }

    pub fn get_excerpt(&self) -> &str {
        self.excerpt.trim()
    }

    /// Masks `text`, and shortens it for an error.
    pub fn format_excerpt(&self, text: &str) -> String {
        get_last_bytes(&self.mask_text(text)).to_owned()
    }

    fn mask_text(&self, text: &str) -> String {
        self.secrets.mask_with_values(text, &self.expose_private_values())
    }

    fn expose_private_values(&self) -> Vec<&str> {
        self.private_values.iter().map(|value| value.expose_secret()).collect()
    }

    fn append_to_log(&mut self, masked: &str) {
        self.log.append_text(masked);
        self.excerpt = get_last_bytes(&[&self.excerpt, get_last_bytes(masked)].concat()).to_owned();
    }
}

impl Drop for OutputRecorder<'_> {
    fn drop(&mut self) {
        self.flush_output();
    }
}

fn get_last_bytes(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(EXCERPT_BYTES))..]
}

#[cfg(test)]
mod tests {
    use headsync_secrets::LocalSecrets;
    use headsync_targets::LogKey;

    use super::*;
    use crate::log_store::{LogLimits, LogStore};

    const SECRET: &str = "line-1-é\nshort\nline-3-of-secret";

    fn record_chunks<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> String {
        let directory = tempfile::tempdir().unwrap();
        let secrets = Secrets::new(LocalSecrets { base_directory: directory.path().into() });
        let store = Arc::new(LogStore::new(directory.path().into(), LogLimits::DEFAULT));
        let key = LogKey { site: "docs".into(), repo_id: 1, pull_request: None };
        let mut recorder = OutputRecorder::new(&secrets, store.create_log(&key, "1-1-0"));
        recorder.add_private_values([Arc::new(SECRET.into())]);
        chunks.into_iter().for_each(|chunk| recorder.write_output(chunk));
        drop(recorder);
        std::fs::read_to_string(directory.path().read_dir().unwrap().next().unwrap().unwrap().path()).unwrap()
    }

    #[test]
    fn log_does_not_depend_on_read_size() {
        let output = [format!("€ {SECRET} line-1 {SECRET}").as_bytes(), b"\xff line"].concat();
        for size in 1..=output.len() {
            assert_eq!(record_chunks(output.chunks(size)), "€ *** line-1 ***\u{fffd} line", "{size}");
        }
    }

    #[test]
    fn long_output_keeps_both_ends_and_no_part_of_a_split_secret() {
        let head = "a".repeat(HEAD_BYTES - 6);
        let tail = "z".repeat(TAIL_BYTES + MAX_SECRET_BYTES - 6);
        let log = record_chunks([&head, SECRET, SECRET, &tail].map(str::as_bytes));
        assert!(log == format!("{head}\nheadsync: the middle of the output was omitted\n{}", "z".repeat(TAIL_BYTES)));
    }
}
