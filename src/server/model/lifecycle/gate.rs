//! The gate between a confirmed plan and its apply. It opens when policies and approvals allow.

use serde::{Deserialize, Serialize};

/// What a run's policies say of its plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[default]
    NoPolicies,
    Pending,
    Passed,
    /// A mandatory policy has failed, or could not be evaluated.
    Failed,
    Overridden,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gate {
    pub verdict: Verdict,
    pub lacks_approvals: bool,
}

impl Gate {
    pub fn is_open(self) -> bool {
        !self.lacks_approvals && !matches!(self.verdict, Verdict::Pending | Verdict::Failed)
    }

    /// A verdict is about one plan, so a plan that is made again is judged again.
    pub(super) fn for_new_plan(self) -> Self {
        let has_policies = self.verdict != Verdict::NoPolicies;
        Self { verdict: if has_policies { Verdict::Pending } else { self.verdict }, ..self }
    }
}
