//! Durations such as `"500ms"`, `"40s"`, `"7m"` and `"1h"`.

use std::fmt;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{Deserializer, Error, Visitor};

/// Prevents overflow when a duration is added to a timestamp.
const MAX_DURATION: Duration = Duration::from_hours(366 * 24);

pub fn deserialize_nonnegative<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    deserializer.deserialize_str(DurationVisitor { minimum: Duration::ZERO })
}

pub fn deserialize_positive<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    deserializer.deserialize_str(DurationVisitor { minimum: Duration::from_millis(1) })
}

pub fn deserialize_at_least_one_second<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    deserializer.deserialize_str(DurationVisitor { minimum: Duration::from_secs(1) })
}

pub fn deserialize_optional<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    deserialize_at_least_one_second(deserializer).map(Some)
}

/// Accepts a positive duration, or `"off"` for `None`.
pub fn deserialize_or_off<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let text = String::deserialize(deserializer)?;
    if text.eq_ignore_ascii_case("off") {
        return Ok(None);
    }
    DurationVisitor { minimum: Duration::from_millis(1) }.visit_str(&text).map(Some)
}

/// For `#[serde(default = ...)]`, which takes a path.
pub fn from_seconds<const N: u64>() -> Duration {
    Duration::from_secs(N)
}

struct DurationVisitor {
    minimum: Duration,
}

impl Visitor<'_> for DurationVisitor {
    type Value = Duration;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(r#"a duration in quotes, such as "500ms", "40s", "7m" or "1h""#)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Duration, E> {
        // Lowercased, because humantime would read "7M" as seven months.
        match humantime::parse_duration(&text.to_ascii_lowercase()) {
            Ok(duration) if duration < self.minimum => Err(E::custom(format!(
                "{text:?} is too short: the minimum is {}",
                humantime::format_duration(self.minimum)
            ))),
            Ok(duration) if duration > MAX_DURATION => {
                Err(E::custom(format!("{text:?} is too long: the maximum is 366 days")))
            }
            Ok(duration) => Ok(duration),
            Err(_) => Err(E::invalid_value(serde::de::Unexpected::Str(text), &self)),
        }
    }
}
