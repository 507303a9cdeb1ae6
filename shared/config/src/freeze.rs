//! A site's `freeze`: recurring windows in which no new commit is deployed.
//!
//! The cron expression is evaluated on civil time, and this module maps its results to instants. Each civil time
//! maps to the first instant at which the clock has reached it. That mapping is monotonic, so a window that starts
//! later never ends earlier, and only the latest start has to be found.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone, TimeZoneDatabase};
use serde::Deserialize;
use serde::de::{Deserializer, Error};

use crate::duration;
use crate::error::suggest_name;

const MAX_WINDOW_COUNT: usize = 32;
const MAX_CRON_BYTES: usize = 255;

/// These bound the merging of windows, which is endless for `* * * * *`.
const MAX_SEARCH_COUNT: usize = 4096;
const MAX_LOOKAHEAD: Duration = Duration::from_hours(366 * 24);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { cron = "0 16 * * FRI", duration = "64h" }"#)]
pub struct FreezeWindow {
    #[serde(deserialize_with = "deserialize_cron")]
    cron: Cron,
    #[serde(deserialize_with = "duration::deserialize_at_least_one_second")]
    duration: Duration,
    #[serde(rename = "timezone", default = "get_default_time_zone", deserialize_with = "deserialize_time_zone")]
    time_zone: TimeZone,
}

impl FreezeWindow {
    /// The end of the latest occurrence that starts at or before `now`. `None` outside the supported years.
    fn find_latest_end(&self, now: Timestamp) -> Option<Timestamp> {
        let start = self.cron.find_previous_occurrence(&self.get_latest_civil_time(now)?, true).ok()?;
        let elapsed_end = self.find_first_instant(start)?.checked_add(self.duration).ok()?;
        let wall_clock_end = self.find_first_instant(start.checked_add(self.duration).ok()?)?;
        Some(elapsed_end.max(wall_clock_end))
    }

    /// The first instant at which the clock shows `time`, or has skipped it.
    fn find_first_instant(&self, time: DateTime) -> Option<Timestamp> {
        let instants = self.time_zone.to_ambiguous_timestamp(time);
        let is_skipped = matches!(instants.offset(), AmbiguousOffset::Gap { .. });
        let earlier = instants.earlier().ok()?;
        if is_skipped { self.find_next_transition(earlier) } else { Some(earlier) }
    }

    /// The latest civil time that the clock has shown by `now`. It differs from the current one in a repeated hour.
    fn get_latest_civil_time(&self, now: Timestamp) -> Option<DateTime> {
        let time = self.time_zone.to_datetime(now);
        let first_instant = self.find_first_instant(time)?;
        if first_instant == now {
            return Some(time);
        }
        let before_transition = self.find_next_transition(first_instant)?.checked_sub(Duration::from_secs(1)).ok()?;
        Some(self.time_zone.to_datetime(before_transition))
    }

    fn find_next_transition(&self, after: Timestamp) -> Option<Timestamp> {
        self.time_zone.following(after).next().map(|transition| transition.timestamp())
    }

    /// The result is hashed, so it must not change between releases.
    pub(crate) fn describe(&self) -> String {
        let time_zone = self.time_zone.iana_name().unwrap_or_default();
        format!("{} {} {time_zone}", self.cron.as_str(), self.duration.as_millis())
    }
}

/// Returns the first instant after `now` that is in none of `windows`, or `None` if `now` is in none.
/// At [`MAX_SEARCH_COUNT`] or [`MAX_LOOKAHEAD`] it returns the instant that it has reached, which may be frozen.
pub(crate) fn find_freeze_end(windows: &[FreezeWindow], now: Timestamp) -> Option<Timestamp> {
    let horizon = now.checked_add(MAX_LOOKAHEAD).ok()?;
    let find_later_end = |&time: &Timestamp| {
        if time > horizon {
            return None;
        }
        windows.iter().filter_map(|window| window.find_latest_end(time)).max().filter(|&end| end > time)
    };
    let step_count = MAX_SEARCH_COUNT.checked_div(windows.len())?;
    std::iter::successors(find_later_end(&now), find_later_end).take(step_count).last()
}

pub(crate) fn deserialize_windows<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<FreezeWindow>, D::Error> {
    let windows = Vec::<FreezeWindow>::deserialize(deserializer)?;
    if windows.len() > MAX_WINDOW_COUNT {
        let count = windows.len();
        return Err(D::Error::custom(format!("`freeze` has {count} windows, and the maximum is {MAX_WINDOW_COUNT}")));
    }
    Ok(windows)
}

fn deserialize_cron<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Cron, D::Error> {
    parse_cron(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

fn parse_cron(text: &str) -> Result<Cron, String> {
    if text.len() > MAX_CRON_BYTES {
        return Err(format!("`cron` has {} bytes, and the maximum is {MAX_CRON_BYTES}", text.len()));
    }
    if text.split_whitespace().count() != 5 {
        return Err(format!(
            "the cron expression {text:?} must have five fields, as in \"0 16 * * FRI\": \
             minute, hour, day of the month, month and day of the week"
        ));
    }
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
    let cron = parser.parse(text).map_err(|error| {
        let cause = error.to_string().replace(char::is_control, " ");
        format!(
            "the cron expression {text:?} is invalid ({}): its fields take 0-59, 0-23, 1-31, 1-12 or JAN-DEC, \
             and 0-7 or SUN-SAT",
            cause.trim_end_matches('.')
        )
    })?;
    // The calendar is periodic, so the start of the search does not matter.
    match cron.find_next_occurrence(&DateTime::constant(2000, 1, 1, 0, 0, 0, 0), true) {
        Ok(_) => Ok(cron),
        Err(_) => Err(format!("the cron expression {text:?} matches no date: correct its day or its month")),
    }
}

fn get_default_time_zone() -> TimeZone {
    TimeZone::UTC
}

/// The bundled database decides which names are valid, so that a configuration loads on every host.
/// The system's database supplies the rules if it has the zone, because it is updated without a release.
fn deserialize_time_zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TimeZone, D::Error> {
    let name = String::deserialize(deserializer)?;
    let database = TimeZoneDatabase::bundled();
    let Some(bundled) = database.get(&name).ok().filter(|time_zone| !time_zone.is_unknown()) else {
        let names: Vec<_> = database.available().map(|name| name.to_string()).collect();
        let suggestion = suggest_name(&name, names.iter().map(String::as_str));
        return Err(D::Error::custom(format!(
            "{name:?} is not a time zone: write an IANA name such as \"Europe/Berlin\"{suggestion}"
        )));
    };
    Ok(TimeZone::get(&name).unwrap_or(bundled))
}
