//! Runs simulations in parallel.

use std::sync::atomic::{AtomicU64, Ordering};

/// Runs one simulation for each seed, on every core, and returns the results in the seeds' order.
pub fn run_seeds<T: Send>(first_seed: u64, run_count: u64, run: impl Fn(u64) -> T + Sync) -> Vec<T> {
    let next_index = AtomicU64::new(0);
    let run_worker = || {
        let indexes = std::iter::repeat_with(|| next_index.fetch_add(1, Ordering::Relaxed))
            .take_while(|index| *index < run_count);
        indexes.map(|index| (index, run(first_seed.wrapping_add(index)))).collect::<Vec<_>>()
    };
    let core_count = std::thread::available_parallelism().map_or(1, usize::from);
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..core_count).map(|_| scope.spawn(run_worker)).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
