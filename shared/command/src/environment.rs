//! The environment variables of a command.

use std::ffi::OsString;
use std::sync::Arc;

use headsync_config::{self as config, Escaping, Template};
use headsync_model::{Failure, Payload};
use headsync_secrets::Secrets;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::user::User;

pub(crate) const CHECKOUT_VARIABLE: &str = "HEADSYNC_CHECKOUT";

/// The only variables of the server that another user's command receives.
const PUBLIC_VARIABLES: [&str; 4] = ["PATH", "LANG", "LC_ALL", "TZ"];

pub(crate) struct Environment {
    /// A later entry overrides an earlier one.
    pub variables: Vec<(OsString, OsString)>,
    /// The secrets among the target's `env`.
    pub secret_values: Vec<Arc<SecretString>>,
}

pub(crate) async fn build_environment(
    config: &config::CommandTarget,
    payload: &Payload,
    user: Option<&User>,
    secrets: &Secrets,
) -> Result<Environment, Failure> {
    let secret_names = secrets.list_secret_variables();
    let is_inherited = |name: &str| {
        !name.starts_with("HEADSYNC_")
            && !secret_names.iter().any(|secret_name| secret_name == name)
            && (user.is_none() || PUBLIC_VARIABLES.contains(&name))
    };
    let mut variables: Vec<_> = std::env::vars_os().filter(|(name, _)| is_inherited(&name.to_string_lossy())).collect();
    if let Some(user) = user {
        variables.push(("HOME".into(), user.home_directory.clone()));
        variables.extend(["USER", "LOGNAME"].map(|name| (name.into(), user.name.clone().into())));
    }

    let render = |template: &Template| template.render_payload(payload, Escaping::Text);
    let mut secret_values = Vec::new();
    for (name, value) in &config.env {
        let text = secrets.resolve_value(value, render).await.map_err(headsync_secrets::SecretError::into_failure)?;
        variables.push((name.into(), text.expose_secret().into()));
        if value.as_secret().is_some() {
            secret_values.push(text);
        }
    }
    variables.extend(list_payload_variables(payload).map(|(name, text)| (name.into(), text.into())));
    Ok(Environment { variables, secret_values })
}

/// `HEADSYNC_SHA` and so on for each of the payload's fields, the whole payload as `HEADSYNC_PAYLOAD`,
/// and `HEADSYNC_TAG` if the ref is a tag.
fn list_payload_variables(payload: &Payload) -> impl Iterator<Item = (String, String)> {
    let json = payload.to_json();
    let fields =
        serde_json::from_str::<serde_json::Map<_, _>>(&json).unwrap_or_default().into_iter().map(|(name, value)| {
            let text = match value {
                Value::String(text) => text,
                Value::Null => String::new(),
                other => other.to_string(),
            };
            (format!("HEADSYNC_{}", name.to_uppercase()), text)
        });
    let tag = payload.git_ref.strip_prefix("refs/tags/").map(|tag| ("HEADSYNC_TAG".to_owned(), tag.to_owned()));
    fields.chain(tag).chain([("HEADSYNC_PAYLOAD".to_owned(), json)])
}
