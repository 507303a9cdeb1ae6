//! Resolves the region and the profile once, for both headsync and SAM.

use std::process::Command;

use headsync_aws_api::{AwsClient, AwsOptions};

use crate::output::quote_shell_word;

const KEY_VARIABLES: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

/// SAM prefers this variable to `AWS_PROFILE`, and the Rust SDK ignores it.
const LEGACY_PROFILE_VARIABLE: &str = "AWS_DEFAULT_PROFILE";

#[derive(clap::Args)]
pub struct AwsArgs {
    /// The AWS region. Defaults to AWS_REGION, AWS_DEFAULT_REGION or the profile's region, in that order
    #[arg(long, value_name = "NAME")]
    region: Option<String>,
    /// The AWS profile. Unlike AWS_PROFILE, it takes precedence over credentials in the environment
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
}

impl AwsArgs {
    pub fn is_empty(&self) -> bool {
        self.region.is_none() && self.profile.is_none()
    }

    /// Reads no file and sends no request.
    pub fn into_session(self) -> AwsSession {
        let profile = self.profile.or_else(find_legacy_profile);
        let client = AwsClient::with_options(AwsOptions { region: self.region, profile: profile.clone() });
        AwsSession { client, profile }
    }
}

pub struct AwsSession {
    pub client: AwsClient,
    /// `None` selects the default credential chain.
    pub profile: Option<String>,
}

impl AwsSession {
    /// The options that select the same region and profile in the AWS CLI.
    pub async fn format_cli_options(&self) -> String {
        let options = [("--region", self.client.get_region().await.ok()), ("--profile", self.profile.as_deref())];
        let words =
            options.into_iter().filter_map(|(name, value)| Some(format!("{name} {}", quote_shell_word(value?))));
        words.collect::<Vec<_>>().join(" ")
    }

    /// Makes the SAM CLI use the region and the credentials of `client`.
    pub async fn configure_sam(&self, command: &mut Command) -> anyhow::Result<()> {
        let region = self.client.get_region().await?;
        command.arg(format!("--region={region}")).env("AWS_REGION", region).env("AWS_DEFAULT_REGION", region);
        // The `default` environment of a samconfig.toml could name another profile.
        command.arg("--config-env=headsync").env_remove(LEGACY_PROFILE_VARIABLE);
        if let Some(profile) = &self.profile {
            // Some of SAM's clients ignore `--profile`, and read only the environment.
            command.arg(format!("--profile={profile}")).env("AWS_PROFILE", profile);
            for name in KEY_VARIABLES {
                command.env_remove(name);
            }
        }
        Ok(())
    }
}

fn find_legacy_profile() -> Option<String> {
    let read_variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    if read_variable("AWS_PROFILE").is_some() || read_variable("AWS_ACCESS_KEY_ID").is_some() {
        return None;
    }
    read_variable(LEGACY_PROFILE_VARIABLE)
}
