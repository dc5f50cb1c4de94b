//! The reads with which most transactions begin, and which lock what they read.

/// `select` takes an id. Its column `locked` is the id of the workspace or agent that it locks.
#[derive(Clone, Copy)]
pub(super) struct RowLock {
    pub name: &'static str,
    pub select: &'static str,
}

// Tables are locked in the order in which they are named, and a row that had to be waited for is
// read again. So the run or job is as the workspace's last writer left it.
impl RowLock {
    pub const WORKSPACE: Self = Self {
        name: "lock_workspace",
        select: "SELECT id AS locked, body AS workspace, revision FROM workspaces WHERE id = $1",
    };
    pub const RUN: Self = Self {
        name: "lock_run",
        select: "SELECT w.id AS locked, w.body AS workspace, revision, r.body
                 FROM workspaces w JOIN runs r ON r.workspace_id = w.id WHERE r.id = $1",
    };
    pub const JOB: Self = Self {
        name: "lock_job",
        select: "SELECT w.id AS locked, w.body AS workspace, revision, j.body, j.deadline
                 FROM workspaces w JOIN jobs j ON j.workspace_id = w.id WHERE j.id = $1",
    };
    pub const AGENT: Self =
        Self { name: "lock_agent", select: "SELECT id AS locked, body FROM agents WHERE id = $1" };

    pub fn for_postgres(self) -> String {
        format!("{} FOR NO KEY UPDATE", self.select)
    }

    /// What makes them known by name to a connection to PostgreSQL.
    pub fn preparations() -> String {
        let prepare =
            |lock: Self| format!("PREPARE {} (text) AS {};", lock.name, lock.for_postgres());
        [Self::WORKSPACE, Self::RUN, Self::JOB, Self::AGENT].map(prepare).concat()
    }
}
