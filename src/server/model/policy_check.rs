//! The policies that a run's plan is held to, and how it fared.

use serde::{Deserialize, Serialize};

use crate::policy::{Counts, FindingStatus, Findings, Level};
use crate::protocol::RunId;
use crate::server::base::{Failure, PolicyVersionId, Result};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PolicyCheck {
    /// The sets as they were when the plan began.
    pub sets: Vec<UsedSet>,
    /// Unset until the agent has delivered its findings.
    pub(crate) counts: Option<Counts>,
    /// A set that allows no override blocks the plan.
    pub is_final: bool,
    /// A policy has asked for approvals, or might have if it could have answered.
    pub demands_approval: bool,
    pub overridden: Option<Override>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UsedSet {
    pub name: String,
    pub version: PolicyVersionId,
    pub number: u64,
    pub overridable: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Override {
    pub by: String,
    pub reason: String,
}

impl PolicyCheck {
    pub(crate) fn take(&mut self, findings: &Findings) -> Result<()> {
        if !self.sets.iter().map(|it| &it.name).eq(findings.sets.iter().map(|it| &it.name)) {
            return Err(Failure::invalid("the findings are not those of the job's policy sets"));
        }
        let mut sets = self.sets.iter().zip(&findings.sets);
        self.is_final = sets.any(|(set, found)| !set.overridable && found.counts().blocks());
        self.demands_approval = (findings.sets.iter().flat_map(|set| &set.policies)).any(|it| {
            it.enforcement_level == Level::Approval && it.status != FindingStatus::Passed
        });
        self.counts = Some(findings.counts());
        Ok(())
    }
}

/// `polchk-X` is the policy check of `run-X`.
pub fn policy_check_id(run: &RunId) -> String {
    run.as_str().replacen("run", "polchk", 1)
}

pub fn run_of_policy_check(id: &str) -> Result<RunId> {
    let run = id.strip_prefix("polchk").and_then(|tail| format!("run{tail}").parse().ok());
    run.ok_or_else(|| Failure::not_found("policy check"))
}
