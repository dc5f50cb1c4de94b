//! The kinds of fault, and the record of one that has happened.

use std::ops::Range;

use super::tasks::Task;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    KillAgent,
    KillCutOffAgent,
    LoseNode,
    KillServer,
    KillNomad,
    FreezeAgent,
    Drain,
    StartTaskAgain,
    Reboot,
    DropRequests,
    DelayRequests,
    DuplicateRequests,
    FailStorage,
    FillAgentDisk,
}

pub const FAULTS: [Fault; 14] = {
    use Fault::*;
    [
        KillAgent,
        KillCutOffAgent,
        LoseNode,
        KillServer,
        KillNomad,
        FreezeAgent,
        Drain,
        StartTaskAgain,
        Reboot,
        DropRequests,
        DelayRequests,
        DuplicateRequests,
        FailStorage,
        FillAgentDisk,
    ]
};

/// What a fault needs for itself. Faults with different targets overlap.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Agent,
    AgentDisk,
    Network,
    Nomad,
    Server,
}

impl Fault {
    pub fn title(self) -> &'static str {
        match self {
            Self::KillAgent => "kill -9 of an agent",
            Self::KillCutOffAgent => "kill -9 of an agent that is cut off from the server",
            Self::LoseNode => "kill -9 of an agent, and its files lost with its node",
            Self::KillServer => "kill -9 of a server, or of all",
            Self::KillNomad => "kill -9 of a Nomad server or client",
            Self::FreezeAgent => "agent frozen until its lease is gone",
            Self::Drain => "node drain",
            Self::StartTaskAgain => "task restarted, or its allocation replaced",
            Self::Reboot => "node killed with its tasks, which Nomad starts again",
            Self::DropRequests => "requests or replies dropped",
            Self::DelayRequests => "requests delayed or reordered",
            Self::DuplicateRequests => "requests duplicated",
            Self::FailStorage => "SQLite's disk full, or PostgreSQL's connections cut and refused",
            Self::FillAgentDisk => "agents' disk full",
        }
    }

    pub fn targets(self) -> &'static [Target] {
        use Fault::*;
        match self {
            KillAgent | FreezeAgent | StartTaskAgain => &[Target::Agent],
            // Only the server can have the journal then, so nothing may cut it off.
            LoseNode => &[Target::Network, Target::Server],
            KillCutOffAgent | DropRequests | DelayRequests | DuplicateRequests => {
                &[Target::Network]
            }
            KillServer | FailStorage => &[Target::Server],
            KillNomad | Drain | Reboot => &[Target::Nomad],
            FillAgentDisk => &[Target::AgentDisk],
        }
    }

    /// Whether this fault keeps a healthy agent's journal from reaching the server.
    pub fn cuts_off(self) -> bool {
        use Fault::*;
        matches!(self, KillCutOffAgent | KillServer | DropRequests | DelayRequests | FailStorage)
    }
}

/// A fault that is happening, or has happened.
#[derive(Clone, Debug)]
pub struct Incident {
    pub fault: Fault,
    /// It ends at `u64::MAX` for as long as it lasts.
    pub during: Range<u64>,
    /// The agents that it was aimed at, or else all that were running.
    pub struck: Vec<Task>,
    /// From when the struck agents did nothing more, because they were killed or are still frozen.
    pub silenced: Option<u64>,
    /// How overloaded the machine was, as a factor of at least 1.
    pub overload: f64,
}

impl Incident {
    pub fn beginning(time: u64, fault: Fault, struck: Vec<Task>) -> Self {
        let load = std::fs::read_to_string("/proc/loadavg").unwrap();
        let load: f64 = load.split(' ').next().unwrap().parse().unwrap();
        let cores = std::thread::available_parallelism().unwrap().get() as f64;
        let overload = (load / cores / 2.0).max(1.0);
        Self { fault, during: time..u64::MAX, struck, silenced: None, overload }
    }

    pub fn struck_apply_of(&self, run: &str) -> bool {
        self.struck.iter().any(|task| task.applies() && task.run() == Some(run))
    }

    pub fn overlaps(&self, period: Range<u64>) -> bool {
        self.during.start < period.end && period.start < self.during.end
    }
}
