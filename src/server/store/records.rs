//! What is stored. These are the `body` documents, so a field that is added needs a default.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Actor, AgentLabel, Category, Execution, PoolId, TokenId};
use crate::protocol::{
    AgentId, Changes, EngineKind, JobId, Phase, PlanOptions, Release, RunId, Variable, WorkspaceId,
    id_type,
};
use crate::server::runs::{Life, Status};

id_type!(ConfigurationId, "cv");
id_type!(StateVersionId, "sv");
id_type!(BlobId, "blob");

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Configuration {
    pub id: ConfigurationId,
    pub workspace: WorkspaceId,
    pub speculative: bool,
    /// It becomes the workspace's current one when a run of it is confirmed, not by its upload.
    #[serde(default)]
    pub provisional: bool,
    /// The token in whose name the upload queues a run.
    #[serde(default)]
    pub queues_as: Option<TokenId>,
    pub archive: Option<BlobId>,
    /// Why the archive could not be stored.
    #[serde(default)]
    pub error: Option<String>,
    pub first_run: Option<RunId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub workspace: WorkspaceId,
    pub configuration: ConfigurationId,
    /// Orders the runs of one workspace.
    pub position: i64,
    pub created_at: Timestamp,
    #[serde(default)]
    pub created_by: Actor,
    /// Whether its creator then had the right to apply.
    #[serde(default)]
    pub creator_may_apply: bool,
    pub message: String,
    pub options: PlanOptions,
    /// The workspace's, as it was when the run was queued.
    #[serde(default)]
    pub execution: Execution,
    /// That of the CLI which queued the run, or else the one that wrote the state.
    pub engine: Option<EngineKind>,
    /// A JSON plan was asked for, so even an agent that does not make one by default is to.
    #[serde(default)]
    pub json_plan: bool,
    #[serde(default)]
    pub declines_json_plan: bool,
    /// The CLI that queued the run, if it is to draw the plan.
    #[serde(default)]
    pub drawing_cli: Option<Release>,
    #[serde(default)]
    pub drift_check: bool,
    /// False for a run of an earlier release, whose agents told the engine of no sensitive variable.
    #[serde(default)]
    pub declares_variables: bool,
    /// Whether a stock CLI queued it. Other runs may have an `engine` too.
    #[serde(default)]
    pub from_cli: bool,
    /// Whether a plan without changes can be applied.
    #[serde(default)]
    pub allow_empty_apply: bool,
    pub life: Life,
    pub progress: Progress,
}

impl Run {
    /// Whether it has a plan that was made from another state than the current one.
    pub fn is_stale(&self, workspace: &super::Workspace) -> bool {
        self.life.phase == Phase::Apply
            && (self.progress.outdated || self.progress.planned_on != workspace.current_state)
    }

    /// Whether it waits for a confirmation that could only end it.
    pub fn waits_in_vain(&self, workspace: &super::Workspace) -> bool {
        self.life.status.awaits_confirmation() && self.is_stale(workspace)
    }

    /// The server has confirmed the plan, and the CLI that queued it has yet to get to the apply.
    pub fn cli_lags(&self) -> bool {
        self.progress.cli_before_apply && self.life.phase == Phase::Apply
    }

    /// A CLI that sees a bad end after the plan's log exits without a word of the apply's.
    pub fn hides_end_from_cli(&self) -> bool {
        self.cli_lags() && matches!(self.life.status, Status::Errored | Status::Canceled)
    }
}

/// A variable as it was when its run was queued.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunVariable {
    pub variable: Variable,
    pub category: Category,
    pub apply_only: bool,
    /// It came with the run, and not from the workspace or a set.
    #[serde(default)]
    pub own: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Export {
    JsonPlan,
    ProviderSchemas,
    ChangeList,
    RedactedPlan,
}

impl Export {
    pub const ALL: [Self; 4] =
        [Self::JsonPlan, Self::ProviderSchemas, Self::ChangeList, Self::RedactedPlan];
    /// What the base protocol has.
    pub const UNREDACTED: [Self; 2] = [Self::JsonPlan, Self::ProviderSchemas];
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The newest job.
    pub job: Option<JobId>,
    /// When the phase gives up waiting for an agent.
    pub start_by: Option<Timestamp>,
    pub confirm_by: Option<Timestamp>,
    /// When the plan frees its workspace, unless its CLI shows that it is still at the prompt.
    pub give_way_at: Option<Timestamp>,
    /// Another apply has since changed the state in the workspace's own backend.
    pub outdated: bool,
    /// A CLI has asked for the plan's log while the run was waiting for its turn.
    pub cli_at_plan: bool,
    /// The state version that was current when the plan began.
    pub planned_on: Option<StateVersionId>,
    pub snapshot: Option<BlobId>,
    /// What the plan's agent was asked for. Unset if an earlier release has handed the job out.
    pub expected_exports: Option<BTreeSet<Export>>,
    pub exports: BTreeMap<Export, BlobId>,
    /// The engine that made the plan, once the list of changes has come.
    pub engine: Option<Release>,
    /// The plan has ended, and its agent has yet to deliver exports.
    pub exporting: bool,
    pub planned: Changes,
    pub applied: Changes,
    pub error: Option<String>,
    /// The reasons for waiting that the log has given lately, newest last.
    pub delays: Vec<String>,
    /// The run needs no confirmation, and the CLI that queued it has yet to ask for its apply.
    pub cli_before_apply: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobRecord {
    pub id: JobId,
    pub run: RunId,
    pub workspace: WorkspaceId,
    pub phase: Phase,
    #[serde(default)]
    pub pool: PoolId,
    pub image: Option<String>,
    pub created_at: Timestamp,
    /// It starts only when no other job wants the place.
    #[serde(default)]
    pub low_priority: bool,
    pub stage: JobStage,
    /// The ticket's fingerprint.
    pub ticket: Option<String>,
    pub child: Option<String>,
    /// How many bytes of its log the agent has delivered.
    pub log_received: u64,
    /// Whether a heartbeat has come after the time up to which the lease is renewed.
    pub overran: bool,
    /// When the stage runs out. It lives in its column alone, where an outage can postpone it.
    #[serde(skip)]
    pub deadline: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub enum JobStage {
    Waiting,
    Ticketed {
        since: Timestamp,
    },
    /// An agent has spent the ticket, and not yet fetched the job.
    Registered,
    /// The lease is renewed until `until`.
    Claimed {
        until: Timestamp,
    },
    /// Ended by its agent's result.
    Reported,
    /// Ended by the server.
    Revoked,
}

impl JobRecord {
    pub fn is_leased(&self) -> bool {
        matches!(self.stage, JobStage::Claimed { .. })
    }

    /// It has reported, and stays open to deliver its plan's exports.
    pub fn is_exporting(&self) -> bool {
        self.stage == JobStage::Reported && self.deadline.is_some()
    }

    pub fn stop_renewing_after(&mut self, time: Timestamp) {
        if let JobStage::Claimed { until } = &mut self.stage {
            *until = time.min(*until);
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agent {
    pub id: AgentId,
    /// Fingerprints of its ticket or pool token, and of the secret that its process made.
    pub token: String,
    pub instance: Option<String>,
    /// Set if it came with a pool's token, and not with a ticket.
    pub pool: Option<PoolId>,
    pub job: Option<JobId>,
    pub exited: bool,
    #[serde(default)]
    pub label: AgentLabel,
    #[serde(default)]
    pub redacts_plans: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StateVersion {
    pub id: StateVersionId,
    pub workspace: WorkspaceId,
    /// Orders the versions of one workspace.
    pub position: i64,
    pub created_at: Timestamp,
    #[serde(default)]
    pub created_by: Actor,
    pub status: StateStatus,
    pub serial: u64,
    pub md5: String,
    /// A client need not announce it; it is known once the file has come.
    pub lineage: Option<String>,
    #[serde(default)]
    pub size: Option<u64>,
    /// The job that wrote it, and its run; neither for a person's write.
    pub job: Option<JobId>,
    pub run: Option<RunId>,
    /// The engine that wrote it, where no run says so.
    #[serde(default)]
    pub engine: Option<EngineKind>,
    /// A checkpoint, which the same job's next version replaces.
    pub intermediate: bool,
    /// A person asked to skip the checks of lineage and serial.
    pub force: bool,
    pub blob: Option<BlobId>,
    pub set_aside_because: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StateStatus {
    /// Announced, and not yet uploaded.
    Pending,
    /// It is, or once was, the current state.
    Finalized,
    SetAside,
    /// A checkpoint whose file has given way to a newer one.
    Replaced,
}

impl StateStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Finalized => "finalized",
            Self::SetAside => "set_aside",
            Self::Replaced => "replaced",
        }
    }
}
