//! A run, as it is stored. This is the `body` document, so a field that is added needs a default.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::approval::{Approval, Demand};
use super::drift::Assessment;
use super::lifecycle::{Mode, RunState, Status};
use super::network::NetworkReports;
use super::policy_check::PolicyCheck;
use super::revision::{Review, Revision};
use super::workspace::{Execution, Workspace};
use crate::protocol::{
    Changes, EngineKind, JobId, Phase, PlanOptions, Release, RunId, Variable, WorkspaceId,
};
use crate::server::base::{
    Actor, BlobId, ConfigurationId, Failure, Result, StateVersionId, UrlPurpose,
};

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
    /// The workspace's settings for execution, as they were when the run was queued.
    #[serde(default)]
    pub execution: Execution,
    /// The engine of the CLI which queued the run, or else the one that wrote the state.
    pub engine: Option<EngineKind>,
    /// A JSON plan was asked for, so even an agent that does not make one by default is to.
    #[serde(default)]
    pub json_plan: bool,
    #[serde(default)]
    pub declines_json_plan: bool,
    /// The CLI that queued the run, if it is to draw the plan.
    #[serde(default)]
    pub(crate) drawing_cli: Option<Release>,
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
    /// The commit that its creator says the configuration is from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The commit that the server has fetched as its configuration.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
    /// The names of variables that came with the run, each with whether it overrules a stored one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub own_variables: BTreeMap<String, bool>,
    pub life: RunState,
    pub progress: Progress,
}

impl Run {
    /// Whether it has a plan that was made from another state than the current one.
    pub fn is_stale(&self, workspace: &Workspace) -> bool {
        self.life.phase == Phase::Apply
            && (self.progress.outdated || self.progress.planned_on != workspace.current_state)
    }

    /// Whether it waits for a confirmation that could only end it.
    pub fn awaits_with_stale_plan(&self, workspace: &Workspace) -> bool {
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

    /// The result of a drift check. `None` for any other run, and for a check that was stopped.
    pub fn assessment(&self) -> Option<Assessment> {
        let changes = match (self.drift_check, self.life.status) {
            (true, Status::PlannedAndFinished) => Some(self.progress.planned),
            (true, Status::Errored) => None,
            _ => return None,
        };
        Some(Assessment { run: self.id.clone(), created_at: self.created_at, changes })
    }
}

/// A kind of run that lists filter by. One run can be of several kinds. Each value is a bit of the
/// stored column `operations`, and so never changes.
#[derive(Clone, Copy, strum::VariantArray)]
pub enum Operation {
    PlanOnly = 1,
    SavePlan = 2,
    Destroy = 4,
    RefreshOnly = 8,
    EmptyApply = 16,
    PlanAndApply = 32,
}

impl Operation {
    pub fn describes(self, run: &Run) -> bool {
        match self {
            Self::PlanOnly => run.life.mode == Mode::Speculative,
            Self::SavePlan => run.life.mode == Mode::Saved,
            Self::Destroy => run.options.destroy,
            Self::RefreshOnly => run.options.refresh_only,
            Self::EmptyApply => run.allow_empty_apply,
            Self::PlanAndApply => {
                matches!(run.life.mode, Mode::Interactive | Mode::AutoApply)
                    && !(run.options.destroy || run.options.refresh_only || run.allow_empty_apply)
            }
        }
    }

    pub fn bits(operations: impl IntoIterator<Item = Self>) -> i64 {
        operations.into_iter().fold(0, |bits, operation| bits | operation as i64)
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
    /// What the policies found. It alone comes before the result of the plan.
    Findings,
}

impl Export {
    pub const ALL: [Self; 5] = [
        Self::JsonPlan,
        Self::ProviderSchemas,
        Self::ChangeList,
        Self::RedactedPlan,
        Self::Findings,
    ];

    /// The exports that the base agent protocol has.
    pub const UNREDACTED: [Self; 2] = [Self::JsonPlan, Self::ProviderSchemas];

    pub fn url_purpose(self) -> UrlPurpose {
        match self {
            Self::JsonPlan => UrlPurpose::JobJsonPlan,
            Self::ProviderSchemas => UrlPurpose::JobProviderSchemas,
            Self::ChangeList => UrlPurpose::JobChangeList,
            Self::RedactedPlan => UrlPurpose::JobRedactedPlan,
            Self::Findings => UrlPurpose::JobFindings,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The newest job.
    pub job: Option<JobId>,
    /// When the run last got each status, by its name.
    pub reached: BTreeMap<String, Timestamp>,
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
    /// The address and the version of each of the registry's modules that the plan has used.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub modules: Vec<(String, String)>,
    /// What the plan's agent was asked for. Unset if an earlier release has handed the job out.
    pub expected_exports: Option<BTreeSet<Export>>,
    pub exports: BTreeMap<Export, BlobId>,
    /// The engine that made the plan, once the list of changes has come.
    pub(crate) engine: Option<Release>,
    /// The plan has ended, and its agent has yet to deliver exports.
    pub exporting: bool,
    pub planned: Changes,
    /// Whether the list of changes destroys or replaces something. Unset until that list has come.
    pub destroys: Option<bool>,
    pub policy_demands_approval: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policies: Option<PolicyCheck>,
    pub approvals: Vec<Approval>,
    /// The approval rules that apply to the plan.
    pub demands: Vec<Demand>,
    pub applied: Changes,
    /// What each phase has contacted, if it had network rules.
    #[serde(skip_serializing_if = "NetworkReports::is_unset")]
    pub network: NetworkReports,
    pub error: Option<String>,
    /// The reasons for waiting that the log has given lately, newest last.
    pub delays: Vec<String>,
    /// The run needs no confirmation, and the CLI that queued it has yet to ask for its apply.
    pub cli_before_apply: bool,
    /// The apply's agent has reported that it could not deliver all of its journal.
    pub journal_incomplete: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Category {
    Terraform,
    Env,
    /// A setting of the workspace's own backend.
    Backend,
}

/// `plan-X` and `apply-X` are the phases of `run-X`.
pub fn phase_id(run: &RunId, phase: Phase) -> String {
    format!("{phase}{}", run.as_str().strip_prefix("run").unwrap_or_default())
}

pub fn run_of(phase: Phase, id: &str) -> Result<RunId> {
    let run = id.strip_prefix(phase.as_str()).and_then(|tail| format!("run{tail}").parse().ok());
    run.ok_or_else(|| Failure::not_found(phase.as_str()))
}
