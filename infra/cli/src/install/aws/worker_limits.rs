//! Divides the account's Lambda concurrency between the workers and the other functions.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;

use super::parameters::{MAX_ROUTE_WORKERS, MAX_WORKERS, Parameters, StackParameters};

/// The values that an event source mapping accepts for `MaximumConcurrency`.
const MAPPING_RANGE: RangeInclusive<u32> = 2..=1000;
const MIN_LIMIT: u32 = *MAPPING_RANGE.start();

/// As the value of `MaxWorkers`, it removes the limit from every queue.
const UNLIMITED: u32 = 0;

/// `MaxWorkers` applies to the observe queue and to the drive queue.
const WORKER_QUEUE_COUNT: u32 = 2;

/// Two invocations of the receiver, one of the reconciler and one of the admin function.
const MIN_HEADROOM: u32 = 4;

/// The highest limits that are selected without `--set`.
const MAX_SELECTED: WorkerLimits = WorkerLimits { max_workers: 400, max_route_workers: 100 };

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WorkerLimits {
    max_workers: u32,
    max_route_workers: u32,
}

#[derive(Clone, Copy, Default)]
struct PartialLimits {
    max_workers: Option<u32>,
    max_route_workers: Option<u32>,
}

impl WorkerLimits {
    /// Keeps the explicit values, and the stack's previous values if they leave enough headroom.
    pub fn select(parameters: &StackParameters, concurrency: u32) -> Result<Self, String> {
        let retained = PartialLimits::parse(parameters)?.complete(concurrency);
        if retained.check_headroom(concurrency).is_ok() {
            return Ok(retained);
        }
        let explicit_only = StackParameters { explicit: parameters.explicit, previous: &Parameters::new() };
        let limits = PartialLimits::parse(&explicit_only)?.complete(concurrency);
        limits.check_headroom(concurrency).map(|()| limits)
    }

    /// The limits of a new stack.
    pub fn compute_default(concurrency: u32) -> Self {
        PartialLimits::default().complete(concurrency)
    }

    /// `None` unless `parameters` has both limits.
    pub fn parse(parameters: &StackParameters) -> Result<Option<Self>, String> {
        let PartialLimits { max_workers, max_route_workers } = PartialLimits::parse(parameters)?;
        let limits = max_workers.zip(max_route_workers);
        Ok(limits.map(|(max_workers, max_route_workers)| Self { max_workers, max_route_workers }))
    }

    /// `MaxWorkers=0` passes, because it is a request for no limit.
    pub fn check_headroom(self, concurrency: u32) -> Result<(), String> {
        if self.is_unlimited() || self.count_invocations() + MIN_HEADROOM <= concurrency {
            return Ok(());
        }
        Err(format!(
            "with {self}, the workers can use {} concurrent executions and the receiver and the other functions need \
             {MIN_HEADROOM}, but the account has {concurrency} unreserved",
            self.count_invocations()
        ))
    }

    pub fn is_unlimited(self) -> bool {
        self.max_workers == UNLIMITED
    }

    pub fn count_invocations(self) -> u32 {
        WORKER_QUEUE_COUNT * self.max_workers + self.max_route_workers
    }

    pub fn to_parameters(self) -> Parameters {
        let values = [(MAX_WORKERS, self.max_workers), (MAX_ROUTE_WORKERS, self.max_route_workers)];
        values.map(|(name, value)| (name.into(), value.to_string())).into()
    }
}

impl Display for WorkerLimits {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{MAX_WORKERS}={} and {MAX_ROUTE_WORKERS}={}", self.max_workers, self.max_route_workers)
    }
}

impl PartialLimits {
    fn parse(parameters: &StackParameters) -> Result<Self, String> {
        let parse_limit = |name: &str| match parameters.get_value(name).map(|text| (text, text.parse())) {
            None => Ok(None),
            Some((_, Ok(limit))) if MAPPING_RANGE.contains(&limit) => Ok(Some(limit)),
            Some((_, Ok(UNLIMITED))) if name == MAX_WORKERS => Ok(Some(UNLIMITED)),
            Some((text, _)) => {
                Err(format!("{name} is {text:?}, but Lambda accepts {MIN_LIMIT} to {}", MAPPING_RANGE.end()))
            }
        };
        Ok(Self { max_workers: parse_limit(MAX_WORKERS)?, max_route_workers: parse_limit(MAX_ROUTE_WORKERS)? })
    }

    /// The selected values leave a tenth of `concurrency` free, and keep the ratio of [`MAX_SELECTED`].
    fn complete(self, concurrency: u32) -> WorkerLimits {
        let budget = concurrency.saturating_sub(MIN_HEADROOM.max(concurrency / 10));
        let max_route_workers = self.max_route_workers.unwrap_or_else(|| {
            let share = match self.max_workers {
                Some(max_workers) => budget.saturating_sub(WORKER_QUEUE_COUNT * max_workers),
                None => budget / (MAX_SELECTED.count_invocations() / MAX_SELECTED.max_route_workers),
            };
            share.clamp(MIN_LIMIT, MAX_SELECTED.max_route_workers)
        });
        let share = budget.saturating_sub(max_route_workers) / WORKER_QUEUE_COUNT;
        let max_workers = self.max_workers.unwrap_or(share.clamp(MIN_LIMIT, MAX_SELECTED.max_workers));
        WorkerLimits { max_workers, max_route_workers }
    }
}
