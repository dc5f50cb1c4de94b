//! The network rules of a pool, a project or a workspace, and a run's reports, as they are stored.

use serde::{Deserialize, Serialize};

use crate::protocol::{NetworkReport, NetworkRules, Phase};

pub type NetworkSettings = ByPhase<NetworkRules>;
pub type NetworkReports = ByPhase<Option<NetworkReport>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ByPhase<T: Default> {
    pub plan: T,
    pub apply: T,
}

impl<T: Default + PartialEq> ByPhase<T> {
    pub fn is_unset(&self) -> bool {
        *self == Self::default()
    }

    pub fn of(&self, phase: Phase) -> &T {
        match phase {
            Phase::Plan => &self.plan,
            Phase::Apply => &self.apply,
        }
    }

    pub fn set(&mut self, phase: Phase, value: T) {
        match phase {
            Phase::Plan => self.plan = value,
            Phase::Apply => self.apply = value,
        }
    }
}
