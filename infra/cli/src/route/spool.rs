//! The directory of `--spool`. Each queue has a subdirectory for each [`Stage`], and an `.index` file that lists the
//! names of its pending files in order.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use headsync_rules::{DEFAULT_QUEUE, Retention};
use strum::VariantArray;

#[derive(Clone, Copy, strum::AsRefStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    Pending,
    Processing,
    Processed,
    Failed,
}

pub struct Spool {
    root: PathBuf,
    /// `None` if the spool is read-only.
    lock: Option<File>,
}

/// Oldest first. Skips names with a dot, which producers use for files that are still being written.
pub fn list_spool_files(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory).with_context(|| format!("cannot read {}", directory.display()))?;
    let mut files = Vec::new();
    for entry in entries.flatten() {
        if let Ok(metadata) = entry.metadata()
            && metadata.is_file()
            && !entry.file_name().as_encoded_bytes().contains(&b'.')
            && let Ok(modified_at) = metadata.modified()
        {
            files.push((modified_at, entry.path()));
        }
    }
    files.sort();
    Ok(files.into_iter().map(|(_, path)| path).collect())
}

pub fn get_file_name(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Spool {
    /// Blocks until no other process has the spool open.
    pub fn open(root: &Path) -> Result<Self> {
        let lock = File::create(root.join(".lock")).and_then(|lock| lock.lock().map(|()| lock));
        Ok(Self { root: root.into(), lock: Some(lock.with_context(|| format!("cannot use {}", root.display()))?) })
    }

    /// For a dry run: no file is moved or deleted.
    pub fn open_read_only(root: &Path) -> Self {
        Self { root: root.into(), lock: None }
    }

    /// First moves new files, and those that an interrupted run left in `Processing`, to `Pending`.
    pub fn collect_pending_files(&self, queue: &str) -> Result<Vec<PathBuf>> {
        let new_files = if queue == DEFAULT_QUEUE { list_spool_files(&self.root)? } else { Vec::new() };
        if self.is_read_only() {
            return Ok([self.list_pending_in_order(queue)?, new_files].concat());
        }
        for file in self.list_files(queue, Stage::Processing)? {
            self.move_file(&file, queue, Stage::Pending)?;
        }
        // A new file with the name of a pending file stays in the root, so that it does not overwrite that file.
        for file in new_files.iter().filter(|file| !self.build_path(queue, Stage::Pending, file).exists()) {
            self.append_to_index(queue, file)?;
            self.move_file(file, queue, Stage::Pending)?;
        }
        self.list_pending_in_order(queue)
    }

    /// Returns the file's new path.
    pub fn move_file(&self, file: &Path, queue: &str, stage: Stage) -> Result<PathBuf> {
        if self.is_read_only() {
            return Ok(file.into());
        }
        let destination = self.build_path(queue, stage, file);
        fs::create_dir_all(self.build_stage_path(queue, stage))
            .and_then(|()| fs::rename(file, &destination))
            .with_context(|| format!("cannot move {}", file.display()))?;
        Ok(destination)
    }

    /// Hard-links `file` into `queue`, unless it is there already. If another file there has its name, the link's name
    /// ends in the inode number.
    pub fn enqueue_file(&self, file: &Path, queue: &str) -> Result<()> {
        let inode = file.metadata()?.ino();
        let file_name = get_file_name(file);
        let suffix = format!("-{inode}");
        let base_name = file_name.strip_suffix(&suffix).unwrap_or(&file_name);
        let suffixed_name = format!("{base_name}{suffix}");

        let base_name_inodes = self.list_inodes(queue, base_name);
        if base_name_inodes.contains(&inode) || self.list_inodes(queue, &suffixed_name).contains(&inode) {
            return Ok(());
        }
        let link_name = Path::new(if base_name_inodes.is_empty() { base_name } else { &suffixed_name });
        self.append_to_index(queue, link_name)?;
        Ok(fs::hard_link(file, self.build_path(queue, Stage::Pending, link_name))?)
    }

    /// Removes the files that are no longer pending from the index, and deletes the processed files beyond `retention`.
    pub fn prune_queue(&self, queue: &str, retention: Option<Retention>) -> Result<()> {
        if self.is_read_only() || !self.root.join(queue).exists() {
            return Ok(());
        }
        let index_path = self.build_index_path(queue);
        let new_index: String =
            self.list_pending_in_order(queue)?.iter().map(|file| get_file_name(file) + "\n").collect();
        if fs::read_to_string(&index_path).is_ok_and(|old_index| old_index != new_index) {
            let temporary_path = index_path.with_file_name(".index.new");
            fs::write(&temporary_path, new_index)?;
            fs::rename(&temporary_path, index_path)?;
        }
        let Some(retention) = retention else { return Ok(()) };
        for (newer_count, file) in self.list_files(queue, Stage::Processed)?.iter().rev().enumerate() {
            if !retention.should_retain(newer_count, file.metadata()?.modified()?.elapsed().unwrap_or_default()) {
                fs::remove_file(file)?;
            }
        }
        Ok(())
    }

    fn is_read_only(&self) -> bool {
        self.lock.is_none()
    }

    fn list_pending_in_order(&self, queue: &str) -> Result<Vec<PathBuf>> {
        let index = fs::read_to_string(self.build_index_path(queue)).unwrap_or_default();
        let positions: HashMap<_, _> = index.lines().zip(0..).collect();
        let mut files = self.list_files(queue, Stage::Pending)?;
        files.sort_by_cached_key(|file| positions.get(&*get_file_name(file)).copied().unwrap_or(usize::MAX));
        Ok(files)
    }

    fn append_to_index(&self, queue: &str, file: &Path) -> Result<()> {
        for stage in Stage::VARIANTS {
            fs::create_dir_all(self.build_stage_path(queue, *stage))?;
        }
        let mut index = File::options().create(true).append(true).open(self.build_index_path(queue))?;
        Ok(writeln!(index, "{}", get_file_name(file))?)
    }

    fn list_files(&self, queue: &str, stage: Stage) -> Result<Vec<PathBuf>> {
        let directory = self.build_stage_path(queue, stage);
        if directory.exists() { list_spool_files(&directory) } else { Ok(Vec::new()) }
    }

    /// The inodes of the files named `file_name` in all stages of `queue`.
    fn list_inodes(&self, queue: &str, file_name: &str) -> Vec<u64> {
        let paths = Stage::VARIANTS.iter().map(|stage| self.build_stage_path(queue, *stage).join(file_name));
        paths.filter_map(|path| Some(path.metadata().ok()?.ino())).collect()
    }

    fn build_index_path(&self, queue: &str) -> PathBuf {
        self.root.join(queue).join(".index")
    }

    fn build_stage_path(&self, queue: &str, stage: Stage) -> PathBuf {
        self.root.join(queue).join(stage.as_ref())
    }

    fn build_path(&self, queue: &str, stage: Stage, file: &Path) -> PathBuf {
        self.build_stage_path(queue, stage).join(file.file_name().unwrap_or_default())
    }
}
