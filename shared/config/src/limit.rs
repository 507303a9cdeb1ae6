//! A site's `limit`, which it shares with the other sites of its builder.

use std::time::Duration;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use crate::duration;

/// Bounded because one record stores every running build and every recent start.
const MAX_CONCURRENCY: usize = 250;
const MAX_START_COUNT: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    pub concurrency: Option<usize>,
    pub rate: Option<Rate>,
    /// Sites with the same group share the limit. Without a group, sites that call the same builder do.
    pub group: Option<String>,
}

/// Written as `"10/1m"`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rate {
    pub start_count: usize,
    pub period: Duration,
}

impl Limit {
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.concurrency.is_none() && self.rate.is_none() {
            return Err("a `limit` needs a `concurrency` or a `rate`".into());
        }
        if let Some(concurrency) = self.concurrency
            && !(1..=MAX_CONCURRENCY).contains(&concurrency)
        {
            return Err(format!("`concurrency` must be from 1 to {MAX_CONCURRENCY}, but is {concurrency}"));
        }
        Ok(())
    }
}

impl TryFrom<String> for Rate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let rate = parse_rate(&text).ok_or_else(|| format!(r#"{text:?} is not a rate such as "10/1m""#))?;
        if rate.start_count > MAX_START_COUNT {
            return Err(format!(
                r#"`rate` allows at most {MAX_START_COUNT} starts per period: write "600/1m" as "10/1s""#
            ));
        }
        Ok(rate)
    }
}

impl From<Rate> for String {
    fn from(rate: Rate) -> Self {
        format!("{}/{}", rate.start_count, humantime::format_duration(rate.period))
    }
}

fn parse_rate(text: &str) -> Option<Rate> {
    let (count_text, period_text) = text.split_once('/')?;
    let start_count = count_text.trim().parse().ok().filter(|count| *count > 0)?;
    // "10/m" means "10/1m".
    let period_text = period_text.trim();
    let implicit_count = if period_text.starts_with(char::is_alphabetic) { "1" } else { "" };
    let period: Result<_, serde::de::value::Error> =
        duration::deserialize_positive(format!("{implicit_count}{period_text}").into_deserializer());
    Some(Rate { start_count, period: period.ok()? })
}
