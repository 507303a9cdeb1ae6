//! A configuration file on this machine.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use headsync_config::{Config, ConfigError, Site};
use headsync_config_store::ConfigFiles;

pub struct ConfigFile {
    pub files: ConfigFiles,
    pub config: Config,
    /// The base of the configuration's relative paths, and the working directory of its commands.
    pub directory: PathBuf,
}

impl ConfigFile {
    /// Also reads the rules file that `[router]` names.
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_with_parser(path, Config::parse)
    }

    /// Like [`Self::read`], but it does not parse the sites.
    pub(crate) fn read_texts(path: &Path) -> Result<ConfigFiles> {
        Ok(Self::read_with_parser(path, Config::parse_without_sites)?.files)
    }

    fn read_with_parser(path: &Path, parse: fn(&str) -> Result<Config, ConfigError>) -> Result<Self> {
        let TextFile { text, directory } = TextFile::read(path)?;
        ensure!(!text.trim().is_empty(), "{} is empty, and would remove every site", path.display());
        let config = parse(&text).with_context(|| path.display().to_string())?;
        let selector_check = config.sites.iter().try_for_each(Site::check_selectors);
        selector_check.map_err(|error| anyhow!("{}: {error}", path.display()))?;
        let rules = match &config.router {
            Some(router) => Some(TextFile::read(&directory.join(&router.rules))?.text),
            None => None,
        };
        let config = config.with_rules(rules.as_deref())?;
        Ok(Self { files: ConfigFiles { text, rules }, config, directory })
    }
}

pub struct TextFile {
    pub text: String,
    /// The absolute path of the file's parent.
    pub directory: PathBuf,
}

impl TextFile {
    /// Reads at most one byte more than the size limit of a configuration, which the parsers then reject.
    pub fn read(path: &Path) -> Result<Self> {
        let mut text = String::new();
        File::open(path)
            .and_then(|file| file.take(headsync_config::MAX_CONFIG_BYTES as u64 + 1).read_to_string(&mut text))
            .with_context(|| format!("cannot read {}", path.display()))?;
        let directory = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
        Ok(Self { text, directory })
    }
}
