//! Time arithmetic, and the retention periods that more than one layer depends on.

use std::time::Duration;

use jiff::Timestamp;

/// How long the records of a closed pull request are kept.
pub const CLOSED_PREVIEW_RETENTION: Duration = Duration::from_hours(90 * 24);

/// How long a webhook's receipt is kept: the longest period in which any GitHub version can redeliver.
pub const RECEIPT_RETENTION: Duration = Duration::from_hours(7 * 24);

/// Returns zero if `end` is before `start`.
pub fn get_duration_between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}

/// Formats `time` with at most two units, as in "40s ago" or "in 2m 10s".
pub fn format_relative_time(time: Timestamp, now: Timestamp) -> String {
    let seconds = time.duration_since(now).as_secs().unsigned_abs();
    let duration = humantime::format_duration(Duration::from_secs(seconds)).to_string();
    let duration = duration.split(' ').take(2).collect::<Vec<_>>().join(" ");
    if time <= now { format!("{duration} ago") } else { format!("in {duration}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_time_has_a_direction_and_at_most_two_units() {
        let now = Timestamp::constant(100_000, 0);
        assert_eq!(format_relative_time(now - Duration::from_millis(40_900), now), "40s ago");
        assert_eq!(format_relative_time(now + Duration::from_secs(3730), now), "in 1h 2m");
    }
}
