//! AWS's quotas, and the limiter that enforces those on throughput.

use std::collections::{BTreeMap, HashMap};

use headsync_model::Key;

/// As in `shared/aws/src/dynamo/item.rs`.
pub(super) const DUE_SHARD_COUNT: u32 = 8;

/// Rates are per second.
#[derive(Clone, Copy, Debug)]
pub struct Quotas {
    /// Shared by all functions.
    pub account_concurrency: usize,
    /// The template's `MaxWorkers` and `MaxRouteWorkers`.
    pub max_workers: usize,
    pub max_route_workers: usize,
    pub partition_read_units: f64,
    pub partition_write_units: f64,
    pub table_read_units: f64,
    pub table_write_units: f64,
    pub fifo_sends: f64,
    pub parameter_reads: f64,
}

impl Quotas {
    /// The defaults that AWS documents, with the FIFO quota of the smallest regions.
    pub const DEFAULT_ACCOUNT: Self = Self {
        account_concurrency: 1000,
        max_workers: 400,
        max_route_workers: 100,
        partition_read_units: 3000.0,
        partition_write_units: 1000.0,
        table_read_units: 40_000.0,
        table_write_units: 40_000.0,
        fifo_sends: 2400.0,
        parameter_reads: 40.0,
    };
    pub const NEW_ACCOUNT: Self =
        Self { account_concurrency: 10, max_workers: 2, max_route_workers: 2, ..Self::DEFAULT_ACCOUNT };

    fn get_rate(&self, resource: &Resource) -> f64 {
        match resource {
            Resource::Partition(Access::Read, _) => self.partition_read_units,
            Resource::Partition(Access::Write, _) => self.partition_write_units,
            Resource::Table(Access::Read) => self.table_read_units,
            Resource::Table(Access::Write) => self.table_write_units,
            Resource::FifoQueue => self.fifo_sends,
            Resource::ParameterStore => self.parameter_reads,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Access {
    Read,
    Write,
}

/// One value of a partition key. DynamoDB can split a busy one by its sort keys, and saves unused capacity for
/// bursts. Neither is guaranteed, so neither is simulated.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Partition {
    Primary(String),
    Group(String),
    Due(u32),
}

impl Partition {
    pub fn for_due_entry(key: &Key) -> Self {
        Self::Due(key.partition.bytes().chain(key.sort.bytes()).map(u32::from).sum::<u32>() % DUE_SHARD_COUNT)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Resource {
    Partition(Access, Partition),
    Table(Access),
    FifoQueue,
    ParameterStore,
}

impl Resource {
    /// The same for all partitions of one record type, such as `Read rollouts`.
    fn format_class(&self) -> String {
        let strip_id = |name: &str| name.split('#').next().unwrap_or_default().to_owned();
        match self {
            Self::Partition(access, Partition::Primary(name)) => format!("{access:?} {}", strip_id(name)),
            Self::Partition(access, Partition::Group(name)) => format!("{access:?} by-group {}", strip_id(name)),
            Self::Partition(access, Partition::Due(_)) => format!("{access:?} by-due"),
            Self::Table(access) => format!("{access:?} table"),
            Self::FifoQueue => "FIFO queue".into(),
            Self::ParameterStore => "Parameter Store".into(),
        }
    }
}

/// Admits a request while its resource has capacity left in the current second. An excess is carried over.
pub struct RateLimiter {
    pub quotas: Quotas,
    /// By the class of the resource.
    pub throttle_counts: BTreeMap<String, u64>,
    /// The most units that one resource of each class has used in one second.
    pub peak_units: BTreeMap<String, f64>,
    second: i64,
    used_units: HashMap<Resource, f64>,
}

impl RateLimiter {
    pub(super) fn new(quotas: Quotas) -> Self {
        let (throttle_counts, peak_units, used_units) = Default::default();
        Self { quotas, throttle_counts, peak_units, second: 0, used_units }
    }

    /// Returns the class of the first of `resources` that has no capacity left in `second`.
    pub(super) fn check_capacity(&mut self, resources: &[Resource], second: i64) -> Result<(), String> {
        self.advance_to(second);
        let is_exhausted = |resource: &&Resource| {
            self.used_units.get(resource).copied().unwrap_or_default() >= self.quotas.get_rate(resource)
        };
        let Some(class) = resources.iter().find(is_exhausted).map(Resource::format_class) else { return Ok(()) };
        *self.throttle_counts.entry(class.clone()).or_default() += 1;
        Err(class)
    }

    /// The units count towards the second of the last [`Self::check_capacity`].
    pub(super) fn consume_units(&mut self, resource: Resource, units: f64) {
        *self.used_units.entry(resource).or_default() += units;
    }

    fn advance_to(&mut self, second: i64) {
        let elapsed_seconds = (second - std::mem::replace(&mut self.second, second)) as f64;
        if elapsed_seconds == 0.0 {
            return;
        }
        self.used_units.retain(|resource, units| {
            let peak = self.peak_units.entry(resource.format_class()).or_default();
            *peak = peak.max(*units);
            *units -= self.quotas.get_rate(resource) * elapsed_seconds;
            *units > 0.0
        });
    }
}
