//! `headsync check`

use std::path::Path;

use anyhow::{Context, Result};
use headsync_server::{CheckCoverage, ConfigFile, check_config_offline};

use crate::output::{format_count, print_line};

pub async fn check_config(path: &Path) -> Result<()> {
    let file = ConfigFile::read(path)?;
    let note = match check_config_offline(&file).await.with_context(|| path.display().to_string())? {
        CheckCoverage::Complete => "",
        CheckCoverage::SkippedAwsResources => " What it names on AWS is checked by `serve` and `apply`.",
    };
    let site_count = format_count(file.config.sites.iter().len(), "site");
    print_line(format!("{} is valid, with {site_count}.{note}", path.display()))
}
