//! Finds the agents and servers that Nomad has started, in containers too.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Mutex;

use super::ledger::now;
use crate::nomad::harness::about;

/// How long one look at all processes serves, since many threads keep asking.
const FRESH_MS: u64 = 250;

#[derive(Clone, Debug, Default)]
pub struct Task {
    pub pid: i32,
    pub allocation: String,
    pub job: String,
}

impl Task {
    /// Whether the task's process still runs. Another process that has got its id does not count.
    pub fn is_alive(&self) -> bool {
        about(self.pid, "environ").contains(&self.allocation)
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        let environment = about(self.pid, "environ");
        let value = |entry: &str| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned());
        environment.split(' ').find_map(value)
    }

    pub fn parent(&self) -> Option<i32> {
        let status = about(self.pid, "status");
        status.lines().find_map(|line| line.strip_prefix("PPid:\t")?.parse().ok())
    }

    /// An agent's run. A server has none.
    pub fn run(&self) -> Option<&str> {
        self.job.split_once("/dispatch-")?.1.split('.').next()
    }

    pub fn applies(&self) -> bool {
        self.job.contains(".apply.")
    }
}

pub struct Tasks {
    /// The environment variable that tells this cluster's processes from others.
    mark: String,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    time: u64,
    tasks: Vec<Task>,
    allocations: BTreeSet<String>,
}

impl Tasks {
    pub fn marked(mark: String) -> Self {
        Self { mark, seen: Mutex::default() }
    }

    pub fn agents(&self) -> Vec<Task> {
        self.no_older_than(FRESH_MS, true)
    }

    pub fn agents_at_this_instant(&self) -> Vec<Task> {
        self.no_older_than(0, true)
    }

    pub fn servers(&self) -> Vec<Task> {
        self.no_older_than(FRESH_MS, false)
    }

    pub fn allocations_ever(&self) -> BTreeSet<String> {
        self.seen.lock().unwrap().allocations.clone()
    }

    fn no_older_than(&self, milliseconds: u64, agents: bool) -> Vec<Task> {
        let mut seen = self.seen.lock().unwrap();
        if seen.time + milliseconds <= now() {
            let entries = fs::read_dir("/proc").unwrap().flatten();
            let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
            let tasks: Vec<_> = pids.filter_map(|pid| self.task(pid)).collect();
            seen.allocations.extend(tasks.iter().map(|task| task.allocation.clone()));
            (seen.time, seen.tasks) = (now(), tasks);
        }
        seen.tasks.iter().filter(|task| task.run().is_some() == agents).cloned().collect()
    }

    fn task(&self, pid: i32) -> Option<Task> {
        let command = about(pid, "cmdline");
        let is_task = matches!(command.split(' ').nth(1), Some("agent" | "server"));
        if !is_task || !about(pid, "environ").contains(&self.mark) {
            return None;
        }
        let process = Task { pid, ..Task::default() };
        // A child looks like its parent until it starts its own program.
        process.parent().filter(|parent| about(*parent, "cmdline") != command)?;
        let (allocation, job) =
            (process.variable("NOMAD_ALLOC_ID")?, process.variable("NOMAD_JOB_ID")?);
        Some(Task { pid, allocation, job })
    }
}
