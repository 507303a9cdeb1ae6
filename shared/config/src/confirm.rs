//! A site's `confirm`: how a deploy is determined to be live.

use std::time::Duration;

use serde::Deserialize;

use crate::duration;
use crate::http_url::check_url;
use crate::secret::TemplateOrSecret;
use crate::target::Target;
use crate::variable::Variable;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "by", rename_all = "snake_case", deny_unknown_fields)]
pub enum ConfirmationMethod {
    Response {},
    /// Every accepted deploy has the state `triggered`.
    Nothing {},
    Callback {
        #[serde(default = "duration::from_seconds::<1800>", deserialize_with = "duration::deserialize_positive")]
        timeout: Duration,
    },
    Run {
        #[serde(default = "get_default_run_timeout", deserialize_with = "duration::deserialize_positive")]
        timeout: Duration,
        /// A newer commit cancels the running build instead of waiting for it.
        #[serde(default)]
        cancel_superseded: bool,
    },
    Probe {
        url: TemplateOrSecret,
        #[serde(default = "duration::from_seconds::<1800>", deserialize_with = "duration::deserialize_positive")]
        timeout: Duration,
        /// Whether to redeploy when a sweep finds that the site has drifted.
        #[serde(default)]
        repair: bool,
    },
}

/// Long, because a run reports its own failure and a run that times out is cancelled.
const fn get_default_run_timeout() -> Duration {
    Duration::from_hours(6)
}

impl ConfirmationMethod {
    pub(crate) fn get_default(target: &Target) -> &'static Self {
        static BY_RUN: ConfirmationMethod =
            ConfirmationMethod::Run { timeout: get_default_run_timeout(), cancel_superseded: false };
        static BY_RESPONSE: ConfirmationMethod = ConfirmationMethod::Response {};
        if target.has_runs() { &BY_RUN } else { &BY_RESPONSE }
    }

    /// Returns how long a build may take after the target's response, or `None` if the build is not awaited.
    pub fn get_timeout(&self) -> Option<Duration> {
        match self {
            Self::Response {} | Self::Nothing {} => None,
            Self::Callback { timeout } | Self::Run { timeout, .. } | Self::Probe { timeout, .. } => Some(*timeout),
        }
    }

    pub fn is_by_response(&self) -> bool {
        matches!(self, Self::Response {})
    }

    pub fn is_callback(&self) -> bool {
        matches!(self, Self::Callback { .. })
    }

    pub fn get_probe_url(&self) -> Option<&TemplateOrSecret> {
        if let Self::Probe { url, .. } = self { Some(url) } else { None }
    }

    pub(crate) fn check(&self, target: &Target) -> Result<(), String> {
        let kind = target.get_kind_name();
        match (self, target) {
            (Self::Probe { url, .. }, _) => check_url(url).map_err(|message| format!("the probe's {message}")),
            (Self::Callback { .. }, Target::Hook(_)) => {
                Err("a `hook` target cannot be given a callback URL; confirm by `probe`".into())
            }
            (Self::Callback { .. }, Target::Amplify(_)) => {
                Err("an `amplify` target cannot be given a callback URL; confirm by `run` or `probe`".into())
            }
            (Self::Callback { .. }, _) if !target.receives_variable(Variable::CallbackUrl) => {
                Err(format!("to confirm by callback, pass {{{{callback_url}}}} to the `{kind}` target"))
            }
            (Self::Run { .. }, Target::Gitlab(_)) if !target.has_runs() => {
                Err("confirming by `run` needs the target's `api_token`".into())
            }
            (Self::Run { .. }, _) if !target.has_runs() => {
                Err(format!("the `{kind}` target has no run to poll or cancel; confirm by `callback` or `probe`"))
            }
            _ => Ok(()),
        }
    }
}
