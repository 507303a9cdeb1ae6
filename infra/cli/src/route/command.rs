use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use headsync_config::Config;
use headsync_rules::Rules;
use headsync_server::{LocalAdapters, TextFile};

use super::file_router::{FileRouter, RouteOptions};
use crate::output::{escape_multiline_text, format_count, print_line};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("input"))]
pub struct Args {
    /// The rules file. Without --hook or --spool, the rules are only validated and printed
    #[arg(long, short, value_name = "RULES")]
    config: Option<PathBuf>,
    /// Route this spool file, or each spool file in this directory. Files that the rules consume are deleted
    #[arg(long, value_name = "PATH", group = "input", requires = "config")]
    hook: Option<PathBuf>,
    /// Route the spool files in this directory, and move them into a subdirectory for each queue
    #[arg(long, value_name = "DIR", group = "input", requires = "config")]
    spool: Option<PathBuf>,
    /// Send no requests, and do not move or delete files
    #[arg(long)]
    dry: bool,
    /// Keep running, and route each new file when it appears
    #[arg(long, requires = "input")]
    watch: bool,
    /// Print the result of each line of the rules to standard error
    #[arg(long)]
    explain: bool,
    /// Allow URLs from a payload to use this private host or address range. Can be repeated
    #[arg(long, value_name = "HOST")]
    allow: Vec<String>,
}

pub async fn route_files(args: Args) -> Result<()> {
    let Some(rules_path) = &args.config else {
        return print_line(<Args as clap::Args>::augment_args(clap::Command::new("headsync route")).render_help());
    };
    let TextFile { text, directory } = TextFile::read(rules_path)?;
    let rules = Rules::parse(&text).with_context(|| rules_path.display().to_string())?;
    let rules_text = Rules::normalize_source(&text);
    let Some(input_path) = args.hook.as_ref().or(args.spool.as_ref()) else {
        return print_line(escape_multiline_text(rules_text.trim_end()));
    };

    let config = Config::parse(&format!("outbound.allow = {}", toml::Value::from(args.allow)))
        .map_err(|error| anyhow!(error.message))?;
    let options = RouteOptions { is_dry: args.dry, is_watching: args.watch, is_traced: args.explain };
    let mut router = FileRouter::new(rules, rules_text, config, LocalAdapters::new(&directory)?, options);
    loop {
        if args.hook.is_some() {
            router.route_path(input_path).await?;
        } else {
            router.route_spool(input_path).await?;
        }
        if !args.watch {
            let failure_count = router.get_failure_count();
            ensure!(failure_count == 0, "{} could not be routed", format_count(failure_count, "file"));
            return Ok(());
        }
        router.prune_routed_files();
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
