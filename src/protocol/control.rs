//! The documents and headers of registration, heartbeats and results.

use serde::{Deserialize, Serialize};

use super::{AgentId, Changes, JobStatus, RunId, Secret};

/// The revision of Outrider's additions to the base protocol.
pub const EXTENSION_VERSION: u32 = 1;

/// First and last byte of a log, as the CLI reads it.
pub const STX: u8 = 0x02;
pub const ETX: u8 = 0x03;

/// The most that an agent sends for one job's log, and in one request.
pub const MAX_LOG_BYTES: u64 = 64 << 20;
pub const MAX_LOG_CHUNK_BYTES: usize = 256 << 10;

pub mod header {
    pub const AGENT_ID: &str = "tfc-agent-id";
    pub const AGENT_VERSION: &str = "tfc-agent-version";
    pub const ACCEPT: &str = "tfc-agent-accept";
    pub const MESSAGE_INDEX: &str = "tfc-agent-message-index";
    /// A secret that each agent process makes, which tells it from another process with the same
    /// ticket.
    pub const INSTANCE: &str = "outrider-instance";
    /// For how many seconds the control plane may hold the request while it has nothing to report.
    pub const WAIT: &str = "outrider-wait";
    /// How many bytes of its log the agent has sent before this chunk.
    pub const LOG_OFFSET: &str = "outrider-log-offset";
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Registration {
    pub name: String,
    pub arch: String,
    pub accept: String,
    pub iac_binaries: Vec<String>,
    pub outrider: Option<ExtensionOffer>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ExtensionOffer {
    pub version: u32,
    /// The agent's Nomad workload identity, if its job gives it one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload_identity: Option<Secret>,
    /// The Nomad allocation that the agent runs in. It is only displayed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allocation: Option<String>,
    /// Whether the agent holds a run to its job's network rules, or else fails the job.
    #[serde(default)]
    pub network_rules: bool,
    /// Whether the agent can upload a plan's list of changes and the redacted plan.
    #[serde(default)]
    pub redacts_plans: bool,
    /// Whether the agent has Terragrunt prepare a job that asks for it, or else fails the job.
    #[serde(default)]
    pub terragrunt: bool,
    /// Whether the agent can hold a plan to policies.
    #[serde(default)]
    pub judges_plans: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Registered {
    pub id: AgentId,
    /// Present if the control plane agrees to the additions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outrider: Option<ExtensionTerms>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ExtensionTerms {
    pub version: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AgentStatus {
    Idle,
    Busy,
    Exited,
}

/// The one document with which an agent sends heartbeats, reports a result and deregisters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StatusReport {
    pub status: AgentStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<JobReport>,
    /// The strongest signal that the agent has acted on. A held request returns early only for a
    /// stronger one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal_seen: Option<Signal>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobReport {
    /// `plan` or `apply`, or the type of a job that the agent declines.
    #[serde(rename = "type")]
    pub kind: String,
    pub status: JobStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub data: JobReportData,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobReportData {
    /// Absent only when the payload was too broken to name its run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<RunId>,
    pub operation: String,
    #[serde(flatten)]
    pub changes: Changes,
    /// See [`super::Outcome::state_incomplete`].
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub state_incomplete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fencing_token: Option<i64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StatusReply {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<Signal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// Interrupt the engine once and wait for it.
    Cancel,
    /// Kill the process tree, and save what it had recorded.
    ForceCancel,
}
