//! A dependency, and what is known of a run that goes in the order of dependencies.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::protocol::{RunId, WorkspaceId, id_type};
use crate::server::base::StateVersionId;

id_type!(RunTriggerId, "rt");

/// `workspace` depends on `source`, by a run trigger, by reading its state, or by both.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Dependency {
    pub workspace: WorkspaceId,
    pub source: WorkspaceId,
    pub trigger: Option<RunTrigger>,
    pub reads_state: bool,
    /// The source's state whose outputs need no further plan.
    pub seen: Option<StateVersionId>,
    pub due: Option<Due>,
    /// A plan is to follow, whatever a comparison of outputs says. Without `due`, it follows the
    /// source's next success.
    pub owes_plan: bool,
    /// Why that plan has not started.
    pub delay: Option<Delay>,
}

impl Dependency {
    pub fn new(workspace: WorkspaceId, source: WorkspaceId, seen: Option<StateVersionId>) -> Self {
        Self {
            workspace,
            source,
            trigger: None,
            reads_state: false,
            seen,
            due: None,
            owes_plan: false,
            delay: None,
        }
    }

    /// Records that nothing is left to do about the source's news.
    pub fn settle(&mut self) {
        if let Some(due) = self.due.take() {
            self.seen = due.state;
        }
        (self.owes_plan, self.delay) = (false, None);
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RunTrigger {
    pub id: RunTriggerId,
    pub created_at: Timestamp,
}

/// The source's newest success, which the dependent has yet to react to.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Due {
    pub run: RunId,
    pub state: Option<StateVersionId>,
    pub causes: Causes,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Delay {
    /// The workspace that `reason` names.
    pub about: WorkspaceId,
    pub reason: String,
}

/// When the first and the last of the merges and applies happened that have led to something. They
/// are handed down the graph unchanged, so all that follows from one cause has one time.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Causes {
    pub first: Timestamp,
    pub last: Timestamp,
}

impl Causes {
    pub fn at(time: Timestamp) -> Self {
        Self { first: time, last: time }
    }

    pub fn and(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct OrderedRun {
    pub run: RunId,
    pub workspace: WorkspaceId,
    pub origin: Origin,
    pub causes: Causes,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Merge { commit: Option<String> },
    ChangedOutputs,
}

impl OrderedRun {
    pub fn is_of_merge(&self) -> bool {
        self.origin != Origin::ChangedOutputs
    }
}
