//! Runs the SAM CLI.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tempfile::NamedTempFile;

use super::parameters::{ARCHITECTURE, Parameters};
use super::session::AwsSession;

const ARCHIVE_ARCHITECTURE: &str = "x86_64";

/// SAM replaces each of these sequences in a parameter's value with its second character.
const ESCAPE_SEQUENCES: [&str; 3] = ["\\ ", "\\\"", "\\'"];

pub struct Sam {
    template_path: PathBuf,
    /// A checkout has source code, and a release archive has built functions.
    is_checkout: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Template {
    #[serde(default)]
    parameters: BTreeMap<String, IgnoredAny>,
}

impl Sam {
    /// Fails if the template or a required tool is missing.
    pub fn new(template_path: Option<PathBuf>) -> Result<Self> {
        let template_path = template_path.map_or_else(find_template, Ok)?;
        let is_checkout = template_path.with_file_name("Cargo.toml").exists();
        require_program("sam", "aws-sam-cli")?;
        if is_checkout {
            require_program("cargo-lambda", "cargo-lambda")?;
        }
        Ok(Self { template_path, is_checkout })
    }

    /// SAM would ignore a parameter that the template does not declare.
    pub fn check_parameter_names(&self, parameters: &Parameters) -> Result<()> {
        let describe_failure = || format!("cannot read the template {}", self.template_path.display());
        let text = std::fs::read_to_string(&self.template_path).with_context(describe_failure)?;
        let template: Template = yaml_serde::from_str(&text).with_context(describe_failure)?;
        if let Some(name) = parameters.keys().find(|name| !template.parameters.contains_key(*name)) {
            let names: Vec<_> = template.parameters.into_keys().collect();
            bail!("the template has no parameter {name:?}: its parameters are {}", names.join(", "));
        }
        Ok(())
    }

    /// `parameters` must include `Architecture`. Every parameter that it lacks keeps the stack's previous value.
    pub async fn deploy_stack(
        &self,
        session: &AwsSession,
        stack_name: &str,
        bucket: Option<&str>,
        parameters: &Parameters,
    ) -> Result<()> {
        let architecture = &parameters[ARCHITECTURE];
        ensure!(
            self.is_checkout || architecture == ARCHIVE_ARCHITECTURE,
            "{ARCHITECTURE} is {architecture}, but the archive's functions are {ARCHIVE_ARCHITECTURE}: use a checkout, \
             or pass --set {ARCHITECTURE}={ARCHIVE_ARCHITECTURE}"
        );
        let parameter_file = write_parameter_file(parameters)?;
        let create_command = async |subcommand: &str, template_path: &Path| {
            let mut command = Command::new("sam");
            command.arg(subcommand).arg("--template-file").arg(template_path);
            let mut parameter_url = OsString::from("file://");
            parameter_url.push(parameter_file.path());
            // Python would otherwise decode the file with the locale's encoding.
            command.arg("--parameter-overrides").arg(parameter_url).env("PYTHONUTF8", "1");
            session.configure_sam(&mut command).await.map(|()| command)
        };

        let mut template_path = self.template_path.clone();
        if self.is_checkout {
            eprintln!("Building the functions. The first build takes several minutes.");
            let build_directory = template_path.with_file_name(".aws-sam/build");
            run_sam(create_command("build", &template_path).await?.arg("--build-dir").arg(&build_directory))?;
            template_path = build_directory.join("template.yaml");
        }
        eprintln!("Deploying the stack {stack_name}.");
        let mut command = create_command("deploy", &template_path).await?;
        command.args(["--stack-name", stack_name]);
        command.args(["--capabilities", "CAPABILITY_IAM", "--no-confirm-changeset", "--no-fail-on-empty-changeset"]);
        match bucket {
            Some(bucket) => command.args(["--s3-bucket", bucket]),
            None => command.arg("--resolve-s3"),
        };
        run_sam(&mut command)
    }
}

fn find_template() -> Result<PathBuf> {
    let candidates = [std::env::current_exe()?.canonicalize()?.with_file_name("template.yaml"), "template.yaml".into()];
    candidates
        .into_iter()
        .find(|path| path.exists())
        .context("there is no template.yaml here: pass the one from a checkout or a release archive with --template")
}

fn require_program(program: &str, package: &str) -> Result<()> {
    ensure!(which::which(program).is_ok(), "cannot run `{program}`: install it with `pip install {package}`");
    Ok(())
}

/// On the command line, SAM would split a value at its spaces, and its syntax there cannot express every text.
fn write_parameter_file(parameters: &Parameters) -> Result<NamedTempFile> {
    // SAM unquotes each value when it reads the file, and again when it merges the result.
    let values: BTreeMap<_, _> =
        parameters.iter().map(|(name, value)| (name, quote_value(&quote_value(value)))).collect();
    let file = NamedTempFile::with_suffix(".toml").context("cannot create a temporary file")?;
    std::fs::write(&file, toml::to_string(&values)?)?;
    Ok(file)
}

/// The inverse of SAM's unquoting. It changes only a value that the unquoting would change.
fn quote_value(value: &str) -> String {
    let escaped = ESCAPE_SEQUENCES
        .iter()
        .fold(value.to_owned(), |text, sequence| text.replace(sequence, &format!("\\{sequence}")));
    let is_quoted = ['"', '\''].into_iter().any(|quote| escaped.starts_with(quote) && escaped.ends_with(quote));
    if is_quoted { format!("\"{escaped}\"") } else { escaped }
}

/// SAM's progress output is redirected to standard error.
fn run_sam(command: &mut Command) -> Result<()> {
    let status = command.stdout(std::io::stderr()).status().context("cannot run `sam`")?;
    ensure!(status.success(), "`sam` failed; see its output above");
    Ok(())
}
