//! The two delay formulas: exponential backoff after failures, and polling that slows with age.

use std::time::Duration;

use headsync_model::get_duration_between;
use jiff::Timestamp;

#[derive(Clone, Copy, Debug)]
pub struct ExponentialBackoff {
    pub initial_delay: Duration,
    pub multiplier: u32,
    pub max_delay: Duration,
}

impl ExponentialBackoff {
    /// `retry_index` is zero for the first retry.
    pub fn get_delay(&self, retry_index: u32) -> Duration {
        self.initial_delay.saturating_mul(self.multiplier.saturating_pow(retry_index)).min(self.max_delay)
    }

    /// Subtracts up to 20% from the delay, so it never exceeds `max_delay`.
    pub fn get_jittered_delay(&self, retry_index: u32, jitter_seed: u64) -> Duration {
        let millis = u64::try_from(self.get_delay(retry_index).as_millis()).unwrap_or(u64::MAX);
        Duration::from_millis(millis - jitter_seed % (millis / 5 + 1))
    }
}

/// The delay is the age of the polled work divided by `age_divisor`, clamped to the two bounds.
#[derive(Clone, Copy, Debug)]
pub struct PollInterval {
    pub age_divisor: u32,
    pub min_delay: Duration,
    pub max_delay: Duration,
}

impl PollInterval {
    /// For a builder's run: 20% of its age, from 1 s to 30 s.
    pub const BUILD: Self =
        Self { age_divisor: 5, min_delay: Duration::from_secs(1), max_delay: Duration::from_secs(30) };

    pub fn get_delay(&self, started_at: Timestamp, now: Timestamp) -> Duration {
        (get_duration_between(started_at, now) / self.age_divisor).clamp(self.min_delay, self.max_delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BACKOFF: ExponentialBackoff = ExponentialBackoff {
        initial_delay: Duration::from_secs(10),
        multiplier: 6,
        max_delay: Duration::from_secs(400),
    };

    #[test]
    fn backoff_grows_to_max_delay_without_overflow() {
        assert_eq!([0, 1, 2, 3, u32::MAX].map(|index| BACKOFF.get_delay(index).as_secs()), [10, 60, 360, 400, 400]);
    }

    #[test]
    fn jitter_subtracts_at_most_a_fifth() {
        assert_eq!([0, 2000, 2001].map(|seed| BACKOFF.get_jittered_delay(0, seed).as_secs()), [10, 8, 10]);
    }

    #[test]
    fn poll_delay_is_proportional_to_age_within_bounds() {
        let get_delay =
            |age| PollInterval::BUILD.get_delay(Timestamp::UNIX_EPOCH, Timestamp::constant(age, 0)).as_secs();
        assert_eq!([0, 50, 1000].map(get_delay), [1, 10, 30]);
    }
}
