//! The top-level commands, logging and exit codes.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use headsync_command::{SUPERVISOR_SUBCOMMAND, supervise_command};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::arguments::ConfigPath;
use crate::install::{deploy, doctor, init};
use crate::output::{escape_multiline_text, print_line};
use crate::{check, demo, operate, route, serve, simulate};

/// Keeps every site deployed at the latest commit of its branch, even if webhooks are lost.
#[derive(Parser)]
#[command(name = "headsync", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a demonstration against a fake GitHub and a fake builder. It needs no account and no network
    Demo(demo::Args),
    /// Create a configuration file and generate its secrets
    Init(init::Args),
    /// Deploy the AWS stack and apply a configuration to it
    Deploy(deploy::Args),
    /// Check the secrets, the sources, the targets and the running server or stack
    Doctor(doctor::Args),
    /// Validate a configuration file and its secrets, without network access
    Check(ConfigPath),
    /// Run all of headsync in one process, with its state in SQLite
    Serve(serve::Args),
    #[command(flatten)]
    Operate(operate::Command),
    /// Run routing rules on webhooks that are stored as spool files, without a server
    Route(route::Args),
    /// Run headsync against a simulated GitHub and simulated builders, on a virtual clock
    Simulate(simulate::Args),
    /// Print the completion script for a shell
    Completions {
        /// The shell to generate the script for
        shell: clap_complete::Shell,
    },
    /// Run a `command` target for `serve`, and kill it if the server exits
    #[command(name = SUPERVISOR_SUBCOMMAND, hide = true)]
    Supervise { program: OsString, arguments: Vec<OsString> },
}

impl Cli {
    /// Installs the global logger, so a process can call it only once.
    pub fn run(self) -> ExitCode {
        init_logging(&self.command);
        match run_command(self.command) {
            Ok(()) => ExitCode::SUCCESS,
            // The reader of standard output, such as `head`, has exited.
            Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("error: {}", escape_multiline_text(&format!("{error:#}")));
                ExitCode::FAILURE
            }
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

fn init_logging(command: &Command) {
    let default_level = match command {
        Command::Serve(_) => LevelFilter::INFO,
        // These commands inject faults, so errors are expected.
        Command::Demo(_) | Command::Simulate(_) => LevelFilter::OFF,
        _ => LevelFilter::ERROR,
    };
    let level = std::env::var("HEADSYNC_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(default_level);
    let filter = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("headsync", level);
    // Reporting that the log cannot be written would panic, and a full disk must not stop a server.
    let layer =
        tracing_subscriber::fmt::layer().with_target(false).log_internal_errors(false).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(layer).with(filter).init();
}

fn run_command(command: Command) -> Result<()> {
    headsync_tls::check_extra_ca()?;
    match command {
        Command::Demo(args) => block_on(demo::run_demo(args)),
        Command::Init(args) => block_on(init::init_project(args)),
        Command::Deploy(args) => block_on(deploy::deploy_stack(args)),
        Command::Doctor(args) => block_on(doctor::run_checks(args)),
        Command::Check(path) => block_on(check::check_config(&path.config)),
        Command::Serve(args) => block_on(serve::run_server(args)),
        Command::Operate(command) => block_on(operate::run_command(command)),
        Command::Route(args) => block_on(route::route_files(args)),
        Command::Simulate(args) => simulate::run_simulation(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "headsync", &mut script);
            print_line(String::from_utf8(script)?)
        }
        Command::Supervise { program, arguments } => {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            Ok(runtime.block_on(supervise_command(program, arguments))?)
        }
    }
}

fn block_on(task: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Runtime::new()?.block_on(task)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Appends the help of `command` and of each visible subcommand to `text`.
    fn render_help_tree(command: &clap::Command, text: &mut String) {
        // The values of environment variables depend on the machine.
        let help = command.clone().mut_args(|argument| argument.hide_env_values(true)).render_long_help();
        let name = command.get_bin_name().unwrap_or(command.get_name());
        *text += &format!("$ {name} --help\n{help}\n");
        for subcommand in command.get_subcommands() {
            if !subcommand.is_hide_set() && subcommand.get_name() != "help" {
                render_help_tree(subcommand, text);
            }
        }
    }

    #[test]
    fn help_of_every_command_matches_its_snapshot() {
        let mut command = Cli::command();
        command.build();
        let mut text = String::new();
        render_help_tree(&command, &mut text);
        insta::assert_snapshot!("help", text);
    }
}
