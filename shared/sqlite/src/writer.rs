//! The only thread that writes. It uses group commit: the writes that queue up during one sync share the next.

use std::sync::mpsc;
use std::thread::JoinHandle;

use headsync_model::StoreError;
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use crate::checkpoint::run_checkpoint_if_due;
use crate::error::to_store_error;

const MAX_WRITES_PER_COMMIT: usize = 1024;

/// Returns whether its condition held.
type Write = Box<dyn FnOnce(&Connection) -> rusqlite::Result<bool> + Send>;

struct Job {
    write: Write,
    result_sender: oneshot::Sender<Result<bool, StoreError>>,
}

/// Both fields are `Some` until the drop.
pub(crate) struct Writer {
    job_sender: Option<mpsc::Sender<Job>>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub fn start(connection: Connection) -> std::io::Result<Self> {
        let (job_sender, job_receiver) = mpsc::channel();
        let thread = std::thread::Builder::new()
            .name("sqlite-writer".into())
            .spawn(move || process_jobs(connection, &job_receiver))?;
        Ok(Self { job_sender: Some(job_sender), thread: Some(thread) })
    }

    /// Returns the result of `write` once it is on disk.
    pub async fn execute_write(
        &self,
        write: impl FnOnce(&Connection) -> rusqlite::Result<bool> + Send + 'static,
    ) -> Result<bool, StoreError> {
        let (result_sender, result_receiver) = oneshot::channel();
        if let Some(job_sender) = &self.job_sender {
            _ = job_sender.send(Job { write: Box::new(write), result_sender });
        }
        result_receiver.await.unwrap_or_else(|_| Err(to_store_error("the database could not be written")))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // Closing the channel ends the thread.
        self.job_sender = None;
        if let Some(thread) = self.thread.take() {
            _ = thread.join();
        }
    }
}

fn process_jobs(mut connection: Connection, job_receiver: &mpsc::Receiver<Job>) {
    while let Ok(first_job) = job_receiver.recv() {
        let mut result_senders = Vec::new();
        // The iterator is lazy, so a job that arrives during the transaction joins it.
        let jobs = std::iter::once(first_job).chain(job_receiver.try_iter()).take(MAX_WRITES_PER_COMMIT);
        let writes = jobs.map(|job| {
            result_senders.push(job.result_sender);
            job.write
        });
        let results = commit_writes(&mut connection, writes).map_err(to_store_error);
        for (index, result_sender) in result_senders.into_iter().enumerate() {
            _ = result_sender.send(results.as_ref().map(|results| results[index]).map_err(Clone::clone));
        }
        if let Err(error) = run_checkpoint_if_due(&connection) {
            tracing::warn!(%error, "the checkpoint failed; the next write repeats it");
        }
    }
}

/// An error comes from the disk and not from one write, so it fails all of `writes`.
fn commit_writes(connection: &mut Connection, writes: impl Iterator<Item = Write>) -> rusqlite::Result<Vec<bool>> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let results = writes.map(|write| write(&transaction)).collect::<Result<_, _>>()?;
    transaction.commit()?;
    Ok(results)
}
