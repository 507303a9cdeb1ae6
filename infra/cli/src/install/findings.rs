//! The results of the checks of `doctor` and `deploy`.

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::output::{escape_text, format_count};

/// The limit for each kind of check, because each makes several requests. `headsync status` covers all sites.
pub const MAX_ITEMS_CHECKED: usize = 20;

#[derive(Serialize)]
struct Finding {
    check: String,
    ok: bool,
    #[serde(rename = "problem")]
    error: Option<String>,
    fix: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct Findings {
    checks: Vec<Finding>,
    #[serde(skip)]
    notes: Vec<String>,
}

impl Findings {
    /// Records a failure if there is an `error`, and otherwise a success. `fix` is shown with a failure.
    pub fn record(&mut self, check: impl Into<String>, error: Option<String>, fix: &str) {
        let fix = error.is_some().then(|| fix.into());
        self.checks.push(Finding { check: check.into(), ok: error.is_none(), error, fix });
    }

    /// Returns the value of a successful `result`.
    pub fn record_result<T>(
        &mut self,
        check: impl Into<String>,
        result: Result<T, impl ToString>,
        fix: &str,
    ) -> Option<T> {
        self.record(check, result.as_ref().err().map(ToString::to_string), fix);
        result.ok()
    }

    /// A note is neither a success nor a failure, and appears only in the text.
    pub fn add_note(&mut self, note: String) {
        self.notes.push(note);
    }

    pub fn require_success(&self) -> Result<()> {
        let failure_count = self.checks.iter().filter(|finding| !finding.ok).count();
        ensure!(failure_count == 0, "{} failed", format_count(failure_count, "check"));
        Ok(())
    }

    pub fn format_text(&self) -> String {
        let lines = self.checks.iter().map(|Finding { check, error, fix, .. }| match (error, fix) {
            (Some(error), Some(fix)) => format!("FAIL  {}\n      {fix}", escape_text(&format!("{check}: {error}"))),
            _ => format!("ok    {}", escape_text(check)),
        });
        let notes = self.notes.iter().map(|note| format!("note  {}", escape_text(note)));
        lines.chain(notes).collect::<Vec<_>>().join("\n")
    }
}

/// Returns "PREFIX a, b", or `None` if `names` is empty.
pub fn describe_names(prefix: &str, names: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
    if names.is_empty() { None } else { Some(format!("{prefix} {}", names.join(", "))) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failed_check_shows_its_fix() {
        let mut findings = Findings::default();
        findings.record("the token", None, "Replace it.");
        findings.record("the events", describe_names("it lacks the events", ["push", "pull_request"]), "Subscribe.");
        insta::assert_snapshot!(findings.format_text(), @r"
        ok    the token
        FAIL  the events: it lacks the events push, pull_request
              Subscribe.
        ");
        insta::assert_snapshot!(serde_json::to_string(&findings).unwrap(), @r#"[{"check":"the token","ok":true,"problem":null,"fix":null},{"check":"the events","ok":false,"problem":"it lacks the events push, pull_request","fix":"Subscribe."}]"#);
    }
}
