//! `headsync apply`

use std::path::Path;

use anyhow::Result;
use headsync_app::{ApplyMode, ApplyResult, ConfigChanges};
use headsync_config::{Audience, Secret};
use headsync_http::{ApplyBody, SecretValue, ServerInfo};
use headsync_secrets::{LocalSecrets, SecretSource};
use headsync_server::ConfigFile;
use reqwest::Method;

use crate::arguments::{AdminUrl, ConfigPath};
use crate::client::{AdminClient, Query};
use crate::output::{format_count, print_line};

const MAX_NAMES_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct ApplyArgs {
    #[command(flatten)]
    path: ConfigPath,
    /// Show what would change, without applying it
    #[arg(long)]
    dry: bool,
    #[command(flatten)]
    admin_url: AdminUrl,
}

pub async fn apply_config(args: ApplyArgs) -> Result<()> {
    let file = ConfigFile::read(&args.path.config)?;
    let mode = if args.dry { ApplyMode::DryRun } else { ApplyMode::Apply };
    apply_file(&args.admin_url.create_client_with_config(&args.path.config).await?, file, mode).await
}

pub async fn apply_file(client: &AdminClient, file: ConfigFile, mode: ApplyMode) -> Result<()> {
    let info: ServerInfo = client.call(Method::GET, &["info"]).await?;
    let rule_variables = file.config.get_rule_variables();
    let rule_secrets = rule_variables.iter().map(|variable| (Audience::Worker, variable));
    let secrets = if info.accepts_secret_values {
        read_secret_values(&file.directory, file.config.collect_secrets().into_iter().chain(rule_secrets)).await
    } else {
        Vec::new()
    };

    let is_dry = mode == ApplyMode::DryRun;
    let body = ApplyBody { text: file.files.text, rules: file.files.rules, secrets };
    let ApplyResult { config_version, changes, .. } =
        client.call_with_body(Method::PUT, &["config"], &Query::new("dry", is_dry), &body).await?;
    let outcome = if is_dry {
        "Nothing was applied: still"
    } else if config_version == info.config_version {
        "The file is unchanged: still"
    } else {
        "Applied"
    };
    let changes = changes.as_ref().map(format_changes).unwrap_or_default();
    print_line(format!("{changes}{outcome} version {config_version}."))
}

/// Omits a secret that cannot be read locally. The host may have its value already, and returns an error otherwise.
pub(super) async fn read_secret_values<'a>(
    config_directory: &Path,
    secrets: impl IntoIterator<Item = (Audience, &'a Secret)>,
) -> Vec<SecretValue> {
    let local_secrets = LocalSecrets { base_directory: config_directory.to_owned() };
    let mut values = Vec::new();
    for (audience, secret) in secrets {
        if audience != Audience::Admin
            && let Ok(value) = local_secrets.read_secret(secret).await
        {
            values.push(SecretValue { secret: secret.clone(), value });
        }
    }
    values
}

fn format_changes(changes: &ConfigChanges) -> String {
    let text = [
        format_name_list("Added", &changes.added),
        format_name_list("Changed", &[&changes.settings[..], &changes.changed].concat()),
        format_policy_changes(&changes.policies),
        format_name_list("Removed", &changes.removed),
    ]
    .concat();
    if text.is_empty() { text } else { text + &format_effects(changes) }
}

fn format_policy_changes(policies: &[String]) -> String {
    let (shown, omitted) = policies.split_at(policies.len().min(MAX_NAMES_SHOWN));
    let mut lines: Vec<_> = shown.iter().map(|policy| format!("Policy of {policy}\n")).collect();
    if !omitted.is_empty() {
        lines.push(format!("The policy also changes for {}.\n", format_count(omitted.len(), "more site")));
    }
    lines.concat()
}

/// Empty if the change only adds or removes the site, which the command's last line reports.
pub(super) fn format_site_effects(result: &ApplyResult) -> String {
    let Some(changes) = &result.changes else { return String::new() };
    let hold_count = changes.released_holds.len() + changes.carried_holds.len();
    if changes.changed.len() + changes.teardowns + hold_count == 0 {
        return String::new();
    }
    format_policy_changes(&changes.policies) + &format_effects(changes)
}

fn format_effects(changes: &ConfigChanges) -> String {
    let mut text = format!("That starts {}", format_count(changes.builds, "build"));
    if !changes.builds_more.is_empty() {
        text += &format!(", and one for each repo or open pull request of {}", join_names(&changes.builds_more));
    }
    text += ".\n";
    if changes.adoptions > 0 {
        let repos = format_count(changes.adoptions, "repo");
        text += &format!("It adopts {repos} at a new target; `headsync redeploy` builds them there.\n");
    }
    if changes.teardowns > 0 {
        text += &format!("It tears down {}.\n", format_count(changes.teardowns, "preview"));
    }
    text += &format_name_list("Holds released", &changes.released_holds);
    text + &format_name_list("Holds carried over", &changes.carried_holds)
}

/// One line, or nothing if `names` is empty.
fn format_name_list(title: &str, names: &[String]) -> String {
    if names.is_empty() { String::new() } else { format!("{title}: {}\n", join_names(names)) }
}

fn join_names(names: &[String]) -> String {
    if names.len() <= MAX_NAMES_SHOWN {
        return names.join(", ");
    }
    format!("{} and {} more", names[..MAX_NAMES_SHOWN].join(", "), names.len() - MAX_NAMES_SHOWN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_are_followed_by_their_effects() {
        let changes = ConfigChanges {
            added: (1..=22).map(|number| format!("s{number}")).collect(),
            changed: vec!["docs".into()],
            settings: vec!["[reconcile]".into()],
            policies: vec!["docs: adds approval".into()],
            builds: 1,
            builds_more: vec!["fleet".into()],
            adoptions: 2,
            teardowns: 1,
            released_holds: vec!["blog".into()],
            ..ConfigChanges::default()
        };
        insta::assert_snapshot!(format_changes(&changes), @r"
        Added: s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11, s12, s13, s14, s15, s16, s17, s18, s19, s20 and 2 more
        Changed: [reconcile], docs
        Policy of docs: adds approval
        That starts 1 build, and one for each repo or open pull request of fleet.
        It adopts 2 repos at a new target; `headsync redeploy` builds them there.
        It tears down 1 preview.
        Holds released: blog
        ");
        assert_eq!(format_changes(&ConfigChanges::default()), "");
    }
}
