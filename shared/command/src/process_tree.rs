//! Kills processes together with their descendants. Without Linux's `/proc` it finds none.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group};

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) struct Process {
    id: Pid,
    pub parent_id: Option<Pid>,
    is_zombie: bool,
}

impl Process {
    fn from_id(id: Pid) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
        // The fields follow the program's name, which may contain any byte.
        let mut fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?.split_whitespace();
        let is_zombie = fields.next()? == "Z";
        Some(Self { id, parent_id: Pid::from_raw(fields.next()?.parse().ok()?), is_zombie })
    }

    /// `entry` has the form `NAME=value`.
    pub fn has_environment_entry(&self, entry: &[u8]) -> bool {
        let environment = std::fs::read(format!("/proc/{}/environ", self.id)).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|candidate| candidate == entry)
    }
}

/// Sends SIGKILL to each process that `is_root` selects, and to its descendants. Returns how many
/// of them were alive. A process may fork meanwhile, so the caller repeats this until it returns 0.
pub(crate) fn kill_trees(is_root: impl Fn(&Process) -> bool) -> std::io::Result<usize> {
    let processes = list_processes()?;
    let mut children = HashMap::<_, Vec<_>>::new();
    for process in &processes {
        children.entry(process.parent_id).or_default().push(process);
    }
    let mut pending: Vec<_> = processes.iter().filter(|process| is_root(process)).collect();
    let root_ids: HashSet<_> = pending.iter().map(|process| process.id).collect();
    // Parents die first: a script would otherwise run its next line when its child is killed.
    pending.retain(|process| process.parent_id.is_none_or(|parent_id| !root_ids.contains(&parent_id)));

    let mut alive_count = 0;
    while let Some(process) = pending.pop() {
        _ = kill_process_group(process.id, Signal::KILL);
        _ = kill_process(process.id, Signal::KILL);
        alive_count += usize::from(!process.is_zombie);
        pending.extend(children.remove(&Some(process.id)).unwrap_or_default());
    }
    Ok(alive_count)
}

/// Every process but the calling one.
fn list_processes() -> std::io::Result<Vec<Process>> {
    if !cfg!(target_os = "linux") {
        return Ok(Vec::new());
    }
    let ids =
        std::fs::read_dir("/proc")?.filter_map(|entry| Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?));
    Ok(ids.filter(|id| *id != getpid()).filter_map(Process::from_id).collect())
}
