//! Lets the engine and its providers, which are Go programs, trade spare memory for time.
//!
//! By default they spend a third of a plan collecting garbage. `GOGC` has them collect less often, and
//! `GOMEMLIMIT` has each collect as often as it must to stay within its share of the task's memory.

use std::path::Path;

use crate::runner::environment::Variables;

const NAMES: [&str; 2] = ["GOGC", "GOMEMLIMIT"];
const GOGC: &str = "800";
const MIB: u64 = 1 << 20;

/// A process that needs more than its limit collects garbage all the time, so no limit below this
/// is set.
const MIN_SHARE: u64 = 512 * MIB;
const HEAP_PER_STATE_BYTE: u64 = 40;

/// A task without a memory limit is given half of the free memory, up to this much.
const MAX_UNLIMITED: u64 = 4096 * MIB;

/// From this size of state on, the engine's own heap is large, and is not multiplied.
const LARGE_STATE_BYTES: u64 = MIB;

/// `GOGC` and `GOMEMLIMIT`, unless memory is too tight.
pub struct Tuning {
    /// For the engine, and so for all that it starts. The agent's own values win.
    pub engine: Variables,
    /// For providers behind a relay, where the engine has none to pass on.
    pub providers: Variables,
}

/// `provider_processes` is `None` if the providers cannot be counted.
pub fn choose(provider_processes: Option<u64>, state_bytes: u64) -> Tuning {
    let share = task_memory()
        .zip(provider_processes)
        .and_then(|(memory, providers)| share(memory, providers, state_bytes));
    let values = share.map(|share| [GOGC.to_owned(), format!("{}MiB", share / MIB)]);
    let providers: Variables =
        NAMES.map(str::to_owned).into_iter().zip(values.into_iter().flatten()).collect();
    let mut engine =
        if state_bytes < LARGE_STATE_BYTES { providers.clone() } else { Variables::new() };
    engine.extend(NAMES.iter().filter_map(|&it| Some((it.to_owned(), std::env::var(it).ok()?))));
    Tuning { engine, providers }
}

/// The memory for each Go process. A quarter of the task's is kept for stacks, small providers and
/// provisioners.
fn share(memory: u64, provider_processes: u64, state_bytes: u64) -> Option<u64> {
    let share = memory / 4 * 3 / (provider_processes.max(1) + 1);
    (share >= MIN_SHARE.max(state_bytes.saturating_mul(HEAP_PER_STATE_BYTE))).then_some(share)
}

fn task_memory() -> Option<u64> {
    // NOMAD_MEMORY_MAX_LIMIT is not used: memory above the reservation may belong to another task.
    let reserved = std::env::var("NOMAD_MEMORY_LIMIT").ok().and_then(|mib| mib.parse::<u64>().ok());
    let available = available_memory(&std::fs::read_to_string("/proc/meminfo").ok()?)?;
    let memory = reserved.map_or(MAX_UNLIMITED.min(available / 2), |mib| mib.saturating_mul(MIB));
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroup_limits(Path::new("/sys/fs/cgroup"), &groups).into_iter().chain([memory, available]).min()
}

fn available_memory(meminfo: &str) -> Option<u64> {
    let kib = meminfo.split_once("MemAvailable:")?.1.split_whitespace().next()?;
    kib.parse::<u64>().ok()?.checked_mul(1024)
}

/// The memory limits of this process's cgroup and of its ancestors, under cgroups v1 or v2.
fn cgroup_limits(mount: &Path, groups: &str) -> Vec<u64> {
    let mut limits = Vec::new();
    for line in groups.lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (mount.to_owned(), "memory.max", group),
            [_, "memory", group] => (mount.join("memory"), "memory.limit_in_bytes", group),
            _ => continue,
        };
        limits.extend(Path::new(group.trim_start_matches('/')).ancestors().filter_map(|group| {
            std::fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse::<u64>().ok()
        }));
    }
    limits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_fit_the_task_or_there_are_none() {
        assert_eq!(share(2048 * MIB, 1, 0), Some(768 * MIB));
        assert_eq!(share(2048 * MIB, 0, 0), Some(768 * MIB));
        assert_eq!(share(2048 * MIB, 2, 10 * MIB), Some(512 * MIB));
        assert_eq!(share(2048 * MIB, 3, 0), None);
        assert_eq!(share(1024 * MIB, 1, 0), None);
        assert_eq!(share(2048 * MIB, 1, 100 * MIB), None);
    }

    #[test]
    fn limits_are_read_from_both_versions_of_control_groups() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("nomad/task/memory.max", "max\n"),
            ("nomad/memory.max", "3000\n"),
            ("memory/memory.limit_in_bytes", "2000\n"),
        ] {
            let file = mount.path().join(file);
            fs_err::create_dir_all(file.parent().unwrap()).unwrap();
            fs_err::write(file, limit).unwrap();
        }
        let groups = "4:memory:/docker/abc\n2:cpu,cpuacct:/nomad\n0::/nomad/task\n";
        assert_eq!(cgroup_limits(mount.path(), groups), [2000, 3000]);
        assert_eq!(available_memory("MemFree: 1 kB\nMemAvailable:   2 kB\n"), Some(2048));
    }
}
