//! Time and randomness, which the simulator replaces.

use std::hash::{BuildHasher, RandomState};

use jiff::Timestamp;

pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
}

/// Suitable for jitter and unique ids, but not for secrets.
pub trait RandomSource: Send + Sync {
    fn next_u64(&self) -> u64;
}

pub struct SystemClock;

impl Clock for SystemClock {
    /// Truncated to milliseconds, which is the precision of a stored due time.
    fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
    }
}

/// Seeded by the operating system. A seed from the uptime could repeat between Lambda's cold starts.
pub struct ThreadRandom;

impl RandomSource for ThreadRandom {
    fn next_u64(&self) -> u64 {
        RandomState::new().hash_one(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_differ_when_the_seed_from_the_uptime_repeats() {
        let generate_first_id = || {
            fastrand::seed(1);
            ThreadRandom.next_u64()
        };
        let [first, second] = [(); 2].map(|()| std::thread::spawn(generate_first_id).join().unwrap());
        assert_ne!(first, second);
    }
}
