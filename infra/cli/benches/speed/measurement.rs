//! Statistics and process counters.

use std::time::Duration;

pub fn compute_percentile(times: &mut [Duration], percent: usize) -> Duration {
    times.sort();
    times[(times.len() - 1) * percent / 100]
}

pub fn read_cpu_time(pid: u32) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let schedstats = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    Duration::from_nanos(schedstats.map(|times| times.split(' ').next().unwrap().parse::<u64>().unwrap()).sum())
}
