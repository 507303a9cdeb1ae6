use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::fixture::parse_site;

const MINUTE: Duration = Duration::from_mins(1);

/// `now` and the result are in UTC, as `2027-01-08T16:00`.
fn get_freeze_end(windows: &str, now: &str) -> Option<String> {
    let end = parse_site(&format!("freeze = [{windows}]")).get_freeze_end(format!("{now}Z").parse().unwrap())?;
    Some(end.strftime("%Y-%m-%dT%H:%M").to_string())
}

#[test]
fn window_includes_its_start_and_excludes_its_end() {
    let weekend = "{ cron = '0 16 * * fri', duration = '64h' }";
    assert_eq!(get_freeze_end(weekend, "2027-01-08T15:59:59.999"), None);
    assert_eq!(get_freeze_end(weekend, "2027-01-08T16:00").unwrap(), "2027-01-11T08:00");
    assert_eq!(get_freeze_end(weekend, "2027-01-11T07:59:59.999").unwrap(), "2027-01-11T08:00");
    assert_eq!(get_freeze_end(weekend, "2027-01-11T08:00"), None);
    assert_eq!(get_freeze_end("", "2027-01-08T16:00"), None);
}

#[test]
fn window_across_an_offset_change_lasts_its_duration_by_both_measures() {
    let weekend = "{ cron = '0 16 * * FRI', duration = '64h', timezone = 'Europe/Berlin' }";
    // Monday at 09:00 in Berlin, after 64 hours.
    assert_eq!(get_freeze_end(weekend, "2027-03-27T12:00").unwrap(), "2027-03-29T07:00");
    // Monday at 08:00 in Berlin, after 65 hours.
    assert_eq!(get_freeze_end(weekend, "2027-10-30T12:00").unwrap(), "2027-11-01T07:00");
}

#[test]
fn skipped_start_opens_the_window_and_repeated_start_opens_it_once() {
    let nightly = "{ cron = '30 2 * * *', duration = '10m', timezone = 'Europe/Berlin' }";
    assert_eq!(get_freeze_end(nightly, "2027-03-28T00:59"), None);
    assert_eq!(get_freeze_end(nightly, "2027-03-28T01:00").unwrap(), "2027-03-28T01:10");
    assert_eq!(get_freeze_end(nightly, "2027-10-31T00:30").unwrap(), "2027-10-31T00:40");
    assert_eq!(get_freeze_end(nightly, "2027-10-31T01:30"), None);
}

#[test]
fn adjacent_windows_merge() {
    let windows = "{ cron = '0 16 * * FRI', duration = '8h' }, { cron = '* * * * SAT', duration = '1m' }";
    assert_eq!(get_freeze_end(windows, "2027-01-08T17:00").unwrap(), "2027-01-10T00:00");
}

#[test]
fn endless_freeze_has_an_end_in_the_future_at_which_it_continues() {
    for duration in ["1m", "366d"] {
        let site = parse_site(&format!("freeze = [{{ cron = '* * * * *', duration = '{duration}' }}]"));
        let now: Timestamp = "2027-01-08T16:00:30.5Z".parse().unwrap();
        let end = site.get_freeze_end(now).unwrap();
        assert!(end > now + Duration::from_hours(24) && site.get_freeze_end(end).is_some(), "{duration}: {end}");
    }
}

/// A window whose cron fields are lists, so that the oracle needs no cron parser.
struct RandomWindow {
    minutes: [i8; 2],
    hours: [i8; 2],
    weekday: Option<i8>,
    duration: Duration,
}

impl RandomWindow {
    fn new(rng: &mut Rng) -> Self {
        let max_minutes = rng.choice([30, 150, 600, 64 * 60]).unwrap();
        Self {
            minutes: [rng.choice([0, 30]).unwrap(), rng.i8(0..60)],
            // The offset changes between 01:00 and 03:00.
            hours: [rng.i8(0..4), rng.i8(0..24)],
            weekday: rng.choice([5, 6, 0]).filter(|_| max_minutes > 600 || rng.bool()),
            duration: Duration::from_mins(rng.u64(1..=max_minutes)),
        }
    }

    fn format_table(&self, zone_name: &str) -> String {
        let Self { minutes: [minute, other_minute], hours: [hour, other_hour], weekday, duration } = self;
        let weekday = weekday.map_or("*".into(), |weekday| weekday.to_string());
        let cron = format!("{minute},{other_minute} {hour},{other_hour} * * {weekday}");
        format!("{{ cron = '{cron}', duration = '{}s', timezone = '{zone_name}' }}", duration.as_secs())
    }

    fn starts_at(&self, time: DateTime) -> bool {
        self.minutes.contains(&time.minute())
            && self.hours.contains(&time.hour())
            && self.weekday.is_none_or(|weekday| weekday == time.weekday().to_sunday_zero_offset())
    }
}

/// Runs a clock through `instants`, and returns whether a window is open at each.
fn simulate_windows(windows: &[RandomWindow], zone: &TimeZone, instants: &[Timestamp]) -> Vec<bool> {
    let mut latest_time = zone.to_datetime(instants[0]);
    let mut open_ends: Vec<(Timestamp, DateTime)> = Vec::new();
    let is_frozen = |&now: &Timestamp| {
        while latest_time < zone.to_datetime(now) {
            latest_time += MINUTE;
            let started = windows.iter().filter(|window| window.starts_at(latest_time));
            open_ends.extend(started.map(|window| (now + window.duration, latest_time + window.duration)));
        }
        open_ends.retain(|&(elapsed_end, wall_clock_end)| now < elapsed_end || latest_time < wall_clock_end);
        !open_ends.is_empty()
    };
    instants.iter().map(is_frozen).collect()
}

#[test]
fn freeze_end_equals_that_of_a_simulated_clock_across_offset_changes() {
    const DAY_MINUTES: usize = 24 * 60;
    const TRANSITION_INDEX: usize = 4 * DAY_MINUTES;
    let mut rng = Rng::with_seed(17);
    let mut frozen_count = 0;
    for zone_name in ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe"] {
        let zone = TimeZone::get(zone_name).unwrap();
        for transition in zone.following("2027-01-01T00:00Z".parse().unwrap()).take(2) {
            let start = transition.timestamp() - MINUTE * TRANSITION_INDEX as u32;
            let instants: Vec<_> = (0..8 * DAY_MINUTES as u32).map(|index| start + MINUTE * index).collect();
            for _ in 0..12 {
                let windows: Vec<_> = (0..rng.u32(1..=3)).map(|_| RandomWindow::new(&mut rng)).collect();
                let tables = windows.iter().map(|window| window.format_table(zone_name)).collect::<Vec<_>>().join(",");
                let site = parse_site(&format!("freeze = [{tables}]"));
                let is_frozen = simulate_windows(&windows, &zone, &instants);
                let near_indices = TRANSITION_INDEX - 90..TRANSITION_INDEX + 90;
                for index in near_indices.chain((3 * DAY_MINUTES..6 * DAY_MINUTES).step_by(61)) {
                    let Some(frozen_minutes) = is_frozen[index..].iter().position(|is_frozen| !is_frozen) else {
                        continue;
                    };
                    let expected = (frozen_minutes > 0).then_some(instants[index + frozen_minutes]);
                    let now = instants[index] + Duration::from_millis(rng.u64(..60_000));
                    assert_eq!(site.get_freeze_end(now), expected, "{tables} at {now}");
                    frozen_count += usize::from(expected.is_some());
                }
            }
        }
    }
    assert!(frozen_count > 3000, "only {frozen_count} frozen instants were compared");
}
