//! The kinds of fault, and the record of one that has happened.

use std::ops::Range;

use super::ledger::now;
use super::stage::Task;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    KillAgent,
    KillServer,
    KillNomad,
    FreezeAgent,
    Drain,
    StartTaskAgain,
    Reboot,
    DropRequests,
    DelayRequests,
    DuplicateRequests,
    FillServerDisk,
    FillAgentDisk,
}

pub const FAULTS: [Fault; 12] = {
    use Fault::*;
    [
        KillAgent,
        KillServer,
        KillNomad,
        FreezeAgent,
        Drain,
        StartTaskAgain,
        Reboot,
        DropRequests,
        DelayRequests,
        DuplicateRequests,
        FillServerDisk,
        FillAgentDisk,
    ]
};

impl Fault {
    pub fn title(self) -> &'static str {
        match self {
            Self::KillAgent => "kill -9 of an agent",
            Self::KillServer => "kill -9 of the server",
            Self::KillNomad => "kill -9 of a Nomad server or client",
            Self::FreezeAgent => "agent frozen until its lease is gone",
            Self::Drain => "node drain",
            Self::StartTaskAgain => "task restarted, or its allocation replaced",
            Self::Reboot => "node killed with its tasks, which Nomad starts again",
            Self::DropRequests => "requests or replies dropped",
            Self::DelayRequests => "requests delayed or reordered",
            Self::DuplicateRequests => "requests duplicated",
            Self::FillServerDisk => "server's disk full",
            Self::FillAgentDisk => "agents' disk full",
        }
    }

    /// Whether this fault keeps a healthy agent's state from reaching the server.
    pub fn cuts_off(self) -> bool {
        use Fault::*;
        matches!(self, KillServer | DropRequests | DelayRequests | FillServerDisk)
    }
}

/// A fault that has happened.
#[derive(Debug)]
pub struct Incident {
    pub fault: Fault,
    pub during: Range<u64>,
    /// The agents that it was aimed at, or else all that were running.
    pub struck: Vec<Task>,
    /// Whether the struck agents got SIGKILL, and did nothing more from the start of `during`.
    pub killed: bool,
    /// How overloaded the machine was, as a factor of at least 1.
    pub overload: f64,
}

impl Incident {
    /// The record of a fault that began at `began` and has just ended.
    pub fn since(began: u64, fault: Fault, struck: Vec<Task>, killed: bool) -> Self {
        let load = std::fs::read_to_string("/proc/loadavg").unwrap();
        let load: f64 = load.split(' ').next().unwrap().parse().unwrap();
        let cores = std::thread::available_parallelism().unwrap().get() as f64;
        Self {
            fault,
            during: began..now(),
            struck,
            killed,
            overload: (load / cores / 2.0).max(1.0),
        }
    }

    pub fn struck_apply_of(&self, run: &str) -> bool {
        self.struck.iter().any(|task| task.applies() && task.run() == run)
    }
}
