//! An outage raises exactly its alarms, once each and in time, and they clear after it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use headsync_model::{Failure, ROOT_INSTALLATION};
use headsync_simulator::scenario::outages::{Outage, end_outage, start_outage};
use headsync_simulator::simulation::run_with_virtual_clock;
use jiff::Timestamp;
use tokio::time::{Instant, sleep, sleep_until};

use super::alarm::{Alarm, list_alarms};
use super::metric_store::MetricStore;
use super::stack::{Delivery, MonitoredStack};

const PUSH_INTERVAL_MINUTES: u64 = 4;
const OUTAGE_START_MINUTE: u64 = 5 * PUSH_INTERVAL_MINUTES;
/// Exceeds the evaluation range of the alarm with the longest period.
const RECOVERY_MINUTES: u64 = 200;
/// The most time that the application may take to converge after an outage.
const CONVERGENCE_MINUTES: u64 = 5;
/// A new stack has no data yet, so an alarm on missing data is evaluated from this minute.
const FIRST_EVALUATED_MINUTE: u64 = 2;

/// AWS does not specify the evaluation range, and its example has two extra periods.
const EXTRA_PERIOD_COUNTS: [u32; 2] = [0, 2];

#[derive(Clone, Copy, Debug)]
enum Fault {
    Service(Outage),
    Requests(Delivery),
    PermanentTargetFailure,
}

struct Scenario {
    fault: Fault,
    outage_minutes: u64,
    /// Each alarm, with the most minutes from the start of the outage until it fires.
    expected_alarms: &'static [(&'static str, u64)],
}

const STALLED: (&str, u64) = ("StalledSitesAlarm", 3);
const UNREACHABLE: (&str, u64) = ("UnreachableSitesAlarm", 3);
const SWEEPS_STOPPED: (&str, u64) = ("SweepsStoppedAlarm", 5);

const fn create_scenario(fault: Fault, outage_minutes: u64, expected_alarms: &'static [(&str, u64)]) -> Scenario {
    Scenario { fault, outage_minutes, expected_alarms }
}

const SCENARIOS: &[Scenario] = &[
    create_scenario(Fault::Service(Outage::SourceUnavailable), 20, &[STALLED, UNREACHABLE]),
    create_scenario(Fault::Service(Outage::RateLimited), 20, &[STALLED, UNREACHABLE]),
    create_scenario(Fault::Service(Outage::CredentialsRevoked), 80, &[STALLED, UNREACHABLE, ("StaleSiteAlarm", 63)]),
    create_scenario(Fault::Service(Outage::WorkersStopped), 20, &[STALLED]),
    create_scenario(Fault::Service(Outage::QueueRejectsMessages), 20, &[STALLED]),
    create_scenario(Fault::Service(Outage::QueueDropsMessages), 20, &[STALLED]),
    create_scenario(Fault::Service(Outage::ScheduleStopped), 20, &[SWEEPS_STOPPED]),
    create_scenario(Fault::Service(Outage::StoreUnavailable), 20, &[SWEEPS_STOPPED, ("ReceiverErrorsAlarm", 1)]),
    // Each push replaces the failing deploy before it has used its attempts.
    create_scenario(Fault::Service(Outage::TargetFailing), 40, &[STALLED]),
    create_scenario(Fault::PermanentTargetFailure, 4, &[("DeadLettersAlarm", 2)]),
    create_scenario(Fault::Requests(Delivery::Lost), 20, &[("WebhooksFailingAlarm", 11)]),
    create_scenario(Fault::Requests(Delivery::Crashed), 8, &[("ReceiverCrashesAlarm", 1)]),
    create_scenario(Fault::Requests(Delivery::Throttled), 8, &[("ReceiverThrottlesAlarm", 1)]),
];

struct Run {
    store: MetricStore,
    started_at: Timestamp,
    minute_count: u64,
}

impl Run {
    /// Evaluates `alarm` once a minute, and returns the ranges of minutes in which it fires.
    fn list_firing_ranges(&self, alarm: &Alarm, extra_period_count: u32) -> Vec<Range<u64>> {
        let mut ranges = Vec::<Range<u64>>::new();
        for minute in FIRST_EVALUATED_MINUTE..self.minute_count {
            if !alarm.is_firing(&self.store, self.started_at + Duration::from_mins(minute), extra_period_count) {
                continue;
            }
            match ranges.last_mut() {
                Some(range) if range.end == minute => range.end += 1,
                _ => ranges.push(minute..minute + 1),
            }
        }
        ranges
    }
}

/// Pushes a commit every few minutes, with the fault that `get_fault` returns for that minute.
fn simulate_run(minute_count: u64, get_fault: impl Fn(u64) -> Option<Fault>) -> Run {
    run_with_virtual_clock(async {
        let stack = MonitoredStack::create().await;
        let (sim, start_instant) = (&stack.sim, Instant::now());
        let started_at = sim.now();
        // The schedule is not aligned with the pushes or with the evaluations.
        sleep(Duration::from_secs(20)).await;
        let mut schedule = sim.start_schedule();
        let mut active_outage = None;
        for minute in 1..minute_count {
            sleep_until(start_instant + Duration::from_mins(minute)).await;
            let (outage, delivery) = match get_fault(minute) {
                Some(Fault::Service(outage)) => (Some(outage), Delivery::Delivered),
                Some(Fault::Requests(delivery)) => (None, delivery),
                Some(Fault::PermanentTargetFailure) => (Some(Outage::TargetFailing), Delivery::Delivered),
                None => (None, Delivery::Delivered),
            };
            match (active_outage, outage) {
                (None, Some(Outage::ScheduleStopped)) => schedule.abort(),
                (None, Some(outage)) => {
                    let end_minute = (minute..minute_count).find(|minute| get_fault(*minute).is_none()).unwrap();
                    start_outage(sim, outage, ROOT_INSTALLATION, started_at + Duration::from_mins(end_minute));
                }
                (Some(Outage::ScheduleStopped), None) => {
                    sleep(Duration::from_secs(20)).await;
                    schedule = sim.start_schedule();
                }
                (Some(_), None) => end_outage(sim),
                _ => {}
            }
            if let Some(Fault::PermanentTargetFailure) = get_fault(minute) {
                for response in sim.lock_state().targets.scripted_responses.values_mut() {
                    response.result = Err(Failure::permanent("400"));
                }
            }
            active_outage = outage;
            if minute % PUSH_INTERVAL_MINUTES == 0 {
                stack.push_commit(delivery).await;
            }
        }
        Run { store: stack.take_metric_store(), started_at, minute_count }
    })
}

/// Returns a description of each difference from the scenario's expectation.
fn list_mismatches(scenario: &Scenario) -> Vec<String> {
    let outage = OUTAGE_START_MINUTE..OUTAGE_START_MINUTE + scenario.outage_minutes;
    let run = simulate_run(outage.end + RECOVERY_MINUTES, |minute| outage.contains(&minute).then_some(scenario.fault));
    let mut mismatches = Vec::new();
    for (name, alarm) in list_alarms() {
        let max_delay = scenario.expected_alarms.iter().find(|(expected, _)| *expected == name).map(|(_, delay)| delay);
        for extra_period_count in EXTRA_PERIOD_COUNTS {
            let range_minutes = (alarm.get_period() * (1 + extra_period_count)).as_secs() / 60;
            let ranges = run.list_firing_ranges(&alarm, extra_period_count);
            let is_expected = match (max_delay, &ranges[..]) {
                (None, []) => true,
                (Some(max_delay), [firing]) => {
                    (outage.start..=outage.start + max_delay).contains(&firing.start)
                        && (outage.end..=outage.end + CONVERGENCE_MINUTES + range_minutes).contains(&firing.end)
                }
                _ => false,
            };
            let description = format!(
                "{:?} in minutes {outage:?}: {name}, with {extra_period_count} extra periods, fired in {ranges:?}",
                scenario.fault
            );
            if !is_expected {
                mismatches.push(description);
            } else if max_delay.is_some() {
                println!("{description}");
            }
        }
    }
    mismatches
}

#[test]
fn each_outage_raises_exactly_its_alarms_until_it_ends() {
    let mismatches: Vec<_> = SCENARIOS.iter().flat_map(list_mismatches).collect();
    assert!(mismatches.is_empty(), "{mismatches:#?}");
}

#[test]
fn healthy_stack_raises_no_alarm_although_some_webhooks_are_lost() {
    // Two of every fifteen pushes, which is two an hour.
    let is_lost = |minute| [20, 40].contains(&(minute % 60));
    let run = simulate_run(6 * 60, |minute| is_lost(minute).then_some(Fault::Requests(Delivery::Lost)));
    for (name, alarm) in list_alarms() {
        for extra_period_count in EXTRA_PERIOD_COUNTS {
            assert_eq!(run.list_firing_ranges(&alarm, extra_period_count), [], "{name}");
        }
    }
}

#[test]
fn every_alarm_has_a_scenario() {
    let expected_alarms = SCENARIOS.iter().flat_map(|scenario| scenario.expected_alarms);
    let tested_names: BTreeSet<_> = expected_alarms.map(|(name, _)| name.to_string()).collect();
    assert_eq!(list_alarms().into_keys().collect::<BTreeSet<_>>(), tested_names);
}
