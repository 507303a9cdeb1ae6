//! Runs the rules on each file, prints their output, and moves or deletes the file.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use headsync_config::Config;
use headsync_router::{ExecutionOptions, RuleInput, execute_rules};
use headsync_rules::{DEFAULT_QUEUE, EvaluationResult, OutputLine, Rules, StopReason, Webhook};
use headsync_server::LocalAdapters;

use super::effects::LocalEffectRunner;
use super::spool::{Spool, Stage, get_file_name, list_spool_files};
use crate::output::{escape_multiline_text, escape_text, format_trace_step, print_line};

/// GitHub's largest payload, and its headers.
const MAX_FILE_BYTES: u64 = 26 << 20;

#[derive(Clone, Copy)]
pub struct RouteOptions {
    pub is_dry: bool,
    pub is_watching: bool,
    pub is_traced: bool,
}

pub struct FileRouter {
    rules: Rules,
    rules_text: String,
    config: Config,
    adapters: LocalAdapters,
    options: RouteOptions,
    /// The values of the rules' `${env.NAME}` macros.
    variables: HashMap<String, String>,
    /// With `is_watching`, a file that is not consumed is routed again only if its modification time changes.
    routed_files: HashSet<(PathBuf, SystemTime)>,
    failure_count: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum FileOutcome {
    Consumed,
    NotConsumed,
    Failed,
}

impl FileRouter {
    pub fn new(
        rules: Rules,
        rules_text: String,
        config: Config,
        adapters: LocalAdapters,
        options: RouteOptions,
    ) -> Self {
        let variables =
            rules.get_variable_names().filter_map(|name| Some((name.into(), std::env::var(name).ok()?))).collect();
        Self { rules, rules_text, config, adapters, options, variables, routed_files: HashSet::new(), failure_count: 0 }
    }

    pub fn get_failure_count(&self) -> usize {
        self.failure_count
    }

    pub fn prune_routed_files(&mut self) {
        self.routed_files.retain(|(path, _)| path.exists());
    }

    /// `--hook`: `path` is a file or a directory.
    pub async fn route_path(&mut self, path: &Path) -> Result<()> {
        let is_directory = path.metadata().with_context(|| format!("cannot read {}", path.display()))?.is_dir();
        let files = if is_directory { list_spool_files(path)? } else { vec![path.to_owned()] };
        for file in files {
            if !self.mark_if_new(&file) {
                continue;
            }
            let outcome = self.route_file(&file, DEFAULT_QUEUE, None).await?;
            if outcome == FileOutcome::Consumed && !self.options.is_dry {
                fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))?;
            }
        }
        Ok(())
    }

    /// `--spool`: routes the default queue first, because its rules add files to the named queues.
    pub async fn route_spool(&mut self, directory: &Path) -> Result<()> {
        let spool = if self.options.is_dry { Spool::open_read_only(directory) } else { Spool::open(directory)? };
        let named_queues = self.rules.get_queue_names().filter(|queue| *queue != DEFAULT_QUEUE);
        let queues: Vec<_> = [DEFAULT_QUEUE].into_iter().chain(named_queues).map(String::from).collect();
        for queue in queues {
            for file in spool.collect_pending_files(&queue)? {
                if !self.mark_if_new(&file) {
                    continue;
                }
                let file = spool.move_file(&file, &queue, Stage::Processing)?;
                let stage = match self.route_file(&file, &queue, Some(&spool)).await? {
                    FileOutcome::Consumed => Stage::Processed,
                    FileOutcome::NotConsumed => Stage::Pending,
                    FileOutcome::Failed => Stage::Failed,
                };
                spool.move_file(&file, &queue, stage)?;
            }
            spool.prune_queue(&queue, self.rules.get_retention(&queue))?;
        }
        Ok(())
    }

    /// Returns whether `file` has to be routed.
    fn mark_if_new(&mut self, file: &Path) -> bool {
        if !self.options.is_watching {
            return true;
        }
        let Ok(modified_at) = file.metadata().and_then(|metadata| metadata.modified()) else { return false };
        self.routed_files.insert((file.into(), modified_at))
    }

    async fn route_file(&mut self, file: &Path, queue: &str, spool: Option<&Spool>) -> Result<FileOutcome> {
        let outcome = match read_webhook(file) {
            Ok(webhook) => self.run_rules(&webhook, file, queue, spool).await,
            Err(error) => {
                EvaluationResult { stop_reason: StopReason::Aborted(error.to_string()), ..EvaluationResult::default() }
            }
        };
        if self.options.is_traced {
            self.print_trace(file, &outcome);
        }
        self.print_output(file, &outcome)?;
        if let StopReason::Aborted(error) = &outcome.stop_reason {
            print_diagnostic(file, error);
            self.failure_count += 1;
            return Ok(FileOutcome::Failed);
        }
        Ok(if outcome.is_consumed { FileOutcome::Consumed } else { FileOutcome::NotConsumed })
    }

    async fn run_rules(&self, webhook: &Webhook, file: &Path, queue: &str, spool: Option<&Spool>) -> EvaluationResult {
        let input = RuleInput { rules: &self.rules, queue, webhook, variables: self.variables.clone() };
        // A request's idempotency key depends on the file's name, so it is the same in a later run.
        let file_name = get_file_name(file);
        let RouteOptions { is_dry, is_traced, .. } = self.options;
        let options = ExecutionOptions { key_scope: Some(&file_name), is_dry, is_traced };
        let mut runner = LocalEffectRunner {
            sender: &*self.adapters.targets,
            config: &self.config,
            file,
            spool,
            answers: HashMap::new(),
        };
        let Ok(outcome) = execute_rules(&input, options, &mut runner).await;
        outcome
    }

    fn print_trace(&self, file: &Path, outcome: &EvaluationResult) {
        let lines: Vec<_> = self.rules_text.lines().collect();
        for (line_number, condition) in &outcome.trace {
            eprintln!("{} {}", format_trace_step(*line_number, *condition), escape_text(lines[line_number - 1].trim()));
        }
        print_diagnostic(file, if outcome.is_consumed { "consumed" } else { "not consumed" });
    }

    fn print_output(&self, file: &Path, outcome: &EvaluationResult) -> Result<()> {
        // The rules have masked whole values. This also masks their parts and their encodings.
        let secrets = self.rules.collect_secrets(|name| self.variables.get(name).cloned());
        let secrets: Vec<_> = secrets.iter().map(String::as_str).collect();
        let mask_secrets = |text| self.adapters.secrets.mask_with_values(text, &secrets);
        for output in &outcome.output {
            match output {
                OutputLine::Log(text) | OutputLine::Response(text) => {
                    print_line(escape_multiline_text(&mask_secrets(text)))?
                }
                OutputLine::Warning(text) => print_diagnostic(file, &mask_secrets(text)),
            }
        }
        Ok(())
    }
}

fn print_diagnostic(file: &Path, message: &str) {
    eprintln!("{}", escape_text(&format!("{}: {message}", file.display())));
}

fn read_webhook(file: &Path) -> Result<Webhook> {
    let mut bytes = Vec::new();
    File::open(file)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is larger than {} MiB", MAX_FILE_BYTES >> 20);
    Ok(Webhook::from_spool(str::from_utf8(&bytes).context("it is not UTF-8")?)?)
}
