//! A site's `report`: how deploys are shown on GitHub.

use serde::{Deserialize, Serialize};
use wildmatch::WildMatchPattern;

use crate::http_url::check_url;
use crate::secret::TemplateOrSecret;
use crate::template::{Escaping, Template};
use crate::variable::Variable;

/// The wildcards are control characters, so that `*` and `?` in a report's name are literal.
const ANY_TEXT: char = '\0';
type StatusPattern = WildMatchPattern<ANY_TEXT, '\u{1}'>;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Report {
    #[serde(rename = "as")]
    pub kind: ReportKind,
    /// The status's context, or the Deployment's environment.
    pub name: Option<Template>,
    /// The URL of the deployed site.
    pub url: Option<Template>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportKind {
    Status,
    Deployment,
}

impl Report {
    /// Whether `name`, rendered for the site `site_name`, can give a commit status the context `status_name`.
    pub(crate) fn matches_status(&self, site_name: &str, status_name: &str) -> bool {
        let (ReportKind::Status, Some(name)) = (self.kind, &self.name) else { return false };
        let get_value = |variable| if variable == Variable::Site { site_name.into() } else { ANY_TEXT.into() };
        let pattern = name.render(Escaping::Text, get_value);
        // A name that consists of variables would match the check of any CI service.
        pattern.contains(char::is_alphanumeric) && StatusPattern::new_case_insensitive(&pattern).matches(status_name)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let Some(url) = &self.url else { return Ok(()) };
        check_url(&TemplateOrSecret::Plain(url.clone())).map_err(|message| format!("the report's {message}"))
    }
}
