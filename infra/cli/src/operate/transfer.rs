//! `headsync export`, `headsync import` and `headsync backup`

use std::fs::{DirBuilder, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use headsync_app::{ExportBatch, Transfer};
use headsync_model::Key;
use headsync_server::{DataDirectory, RecoveryOptions, write_snapshot};
use reqwest::Method;

use crate::arguments::AdminUrl;
use crate::client::{AdminClient, Query};
use crate::output::{format_count, print_line};

#[derive(clap::Args)]
pub struct TransferArgs {
    /// The export file, in which each line is a JSON batch of records
    file: PathBuf,
    /// Use the data directory of a stopped server instead of the admin API
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    admin_url: AdminUrl,
}

#[derive(clap::Args)]
pub struct BackupArgs {
    /// The output directory, which must be new or empty
    #[arg(value_name = "DIRECTORY")]
    output_directory: PathBuf,
    /// Copy the data directory of a running or stopped server instead of using the admin API
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    admin_url: AdminUrl,
}

enum Store {
    Local(Transfer),
    Remote(AdminClient),
}

/// Importing a backup is a restore, because its store may have deployed newer commits since.
#[derive(Clone, Copy, PartialEq)]
enum ExportKind {
    Migration,
    Backup,
}

impl Store {
    async fn export_batch(&self, after: Option<&Key>) -> Result<ExportBatch> {
        match self {
            Self::Local(transfer) => Ok(transfer.export_batch(after).await?),
            Self::Remote(client) => client.call_with_body(Method::POST, &["export"], &Query::default(), &after).await,
        }
    }

    async fn import_batch(&self, batch: ExportBatch) -> Result<usize> {
        match self {
            Self::Local(transfer) => Ok(transfer.import_batch(batch).await?),
            Self::Remote(client) => client.call_with_body(Method::POST, &["import"], &Query::default(), &batch).await,
        }
    }
}

pub async fn export_state(args: TransferArgs) -> Result<()> {
    let Some(directory) = &args.data else {
        return write_export(&Store::Remote(args.admin_url.create_client().await?), &args.file, ExportKind::Migration)
            .await;
    };
    let data = DataDirectory::open_existing(directory).await?;
    let kind = if data.is_restored()? { ExportKind::Backup } else { ExportKind::Migration };
    write_export(&Store::Local(Transfer::new(data.scheduler)), &args.file, kind).await
}

pub async fn create_backup(BackupArgs { output_directory, data, admin_url }: BackupArgs) -> Result<()> {
    let output_name = output_directory.display();
    let created = DirBuilder::new().recursive(true).mode(0o700).create(&output_directory);
    created.with_context(|| format!("cannot create {output_name}"))?;
    ensure!(output_directory.read_dir()?.next().is_none(), "{output_name} is not empty: name a new directory");
    let Some(data_directory) = data else {
        let store = Store::Remote(admin_url.create_client().await?);
        return write_export(&store, &output_directory.join("export.jsonl"), ExportKind::Backup).await;
    };
    write_snapshot(&data_directory, &output_directory)
        .with_context(|| format!("cannot back up the data directory {}", data_directory.display()))?;
    print_line(format!(
        "Backed up {} to {output_name}. It contains the encryption key, so keep it secret. \
         To restore it, copy it and start `headsync serve --data` on the copy.",
        data_directory.display()
    ))
}

async fn write_export(store: &Store, output_path: &Path, kind: ExportKind) -> Result<()> {
    let path = output_path.display();
    let mut batch = store.export_batch(None).await?;
    let file = File::options().write(true).create_new(true).mode(0o600).open(output_path);
    let mut writer = BufWriter::new(file.with_context(|| format!("cannot create {path}"))?);
    let mut record_count = 0;
    loop {
        batch.is_backup = kind == ExportKind::Backup;
        writeln!(writer, "{}", serde_json::to_string(&batch)?)?;
        record_count += batch.items.len();
        let Some(next) = &batch.next else { break };
        batch = store.export_batch(Some(next)).await?;
    }
    writer.into_inner()?.sync_all()?;
    print_line(format!(
        "Exported {} to {path}. It contains the encryption key, so keep it secret.",
        format_count(record_count, "record")
    ))
}

pub async fn import_state(args: TransferArgs) -> Result<()> {
    // The whole file is validated before the first write.
    let mut is_complete = false;
    for batch in read_batches(&args.file)? {
        is_complete = batch?.next.is_none();
    }
    ensure!(is_complete, "{} is truncated: its last batch is missing", args.file.display());

    let store = match &args.data {
        Some(directory) => {
            Store::Local(Transfer::new(DataDirectory::open(directory, RecoveryOptions::default()).await?.scheduler))
        }
        None => Store::Remote(args.admin_url.create_client().await?),
    };
    let mut record_count = 0;
    for batch in read_batches(&args.file)? {
        record_count += store.import_batch(batch?).await?;
    }
    let records = format_count(record_count, "record");
    print_line(format!("Imported {records}. Now start `serve` on them, or run `headsync apply`."))
}

fn read_batches(path: &Path) -> Result<impl Iterator<Item = Result<ExportBatch>>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let lines = BufReader::new(file).lines().filter(|line| !line.as_ref().is_ok_and(|line| line.trim().is_empty()));
    // The error has only the position, because the text around it may be the key.
    Ok(lines.map(move |line| {
        serde_json::from_str(&line?).map_err(|error| {
            anyhow!("{} is not an export that this release reads, at column {}", path.display(), error.column())
        })
    }))
}
