use serde::{Deserialize, Serialize};

/// One sweep of all installations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SweepCycle {
    pub number: u64,
    /// Started by an operator, a process start or a new configuration, and not by the schedule.
    #[serde(rename = "is_asked")]
    pub is_requested: bool,
}

impl SweepCycle {
    /// Data that rarely changes is checked once in this many cycles.
    pub const MAINTENANCE_PERIOD: u64 = 10;

    /// For an ad hoc sweep outside the numbered cycles.
    pub const REQUESTED: Self = Self { number: 0, is_requested: true };

    /// Distributes periodic work over `period` cycles by `id`, so that no last-run time is stored.
    pub fn is_due(self, id: u64, period: u64) -> bool {
        self.number.wrapping_add(id).is_multiple_of(period)
    }

    pub fn is_maintenance_due(self, id: u64) -> bool {
        self.is_requested || self.is_due(id, Self::MAINTENANCE_PERIOD)
    }
}
