//! A builder's run, and its result.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A run's id at its builder. Only the target that started the run interprets it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredRunId")]
pub struct RunId(String);

/// Format 1 stores run ids as numbers.
#[derive(Deserialize)]
#[serde(untagged)]
enum StoredRunId {
    Text(String),
    Number(u64),
}

impl From<StoredRunId> for RunId {
    fn from(stored: StoredRunId) -> Self {
        match stored {
            StoredRunId::Text(text) => Self(text),
            StoredRunId::Number(number) => Self::new(number),
        }
    }
}

impl RunId {
    pub fn new(id: impl ToString) -> Self {
        Self(id.to_string())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A workflow run, a pipeline, or an item in Jenkins's queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub url: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RunStatus {
    Running,
    Finished(BuildResult),
    /// The run succeeded, but nothing shows that it built the deploy's commit.
    Unconfirmed,
    /// The builder has no such run. A run that has just been started may still appear.
    Missing,
}

impl From<Option<BuildResult>> for RunStatus {
    fn from(result: Option<BuildResult>) -> Self {
        result.map_or(Self::Running, Self::Finished)
    }
}

/// How a build ended. It is also the body of a callback.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BuildResult {
    #[serde(rename = "status")]
    pub conclusion: BuildConclusion,
    pub url: Option<String>,
    pub message: Option<String>,
    /// A retry would repeat this failure.
    #[serde(skip)]
    pub is_permanent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BuildConclusion {
    Success,
    Failure,
}

impl BuildResult {
    /// `conclusion` is the builder's own name for the result. Any name but `success` is a failure.
    pub fn from_run_conclusion(conclusion: &str, url: Option<String>) -> Self {
        let conclusion = conclusion.to_ascii_lowercase();
        if conclusion == "success" {
            return Self { conclusion: BuildConclusion::Success, url, message: None, is_permanent: false };
        }
        let message = Some(format!("its run ended as {conclusion}"));
        Self { conclusion: BuildConclusion::Failure, url, message, is_permanent: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numeric_run_id_of_format_1_loads_as_its_decimal_string() {
        let id: RunId = serde_json::from_str("9223372036854775815").unwrap();
        assert_eq!(serde_json::to_string(&id).unwrap(), r#""9223372036854775815""#);
        assert_eq!(serde_json::from_str::<RunId>(r#""site:7""#).unwrap().as_str(), "site:7");
    }
}
