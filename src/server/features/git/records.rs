//! What is known of a repository's branches and pull requests.

use serde::{Deserialize, Serialize};

use crate::protocol::{RunId, WorkspaceId};
use crate::server::base::{Actor, RepositoryId, UpdateId, UserId};
use crate::server::model::PullLink;

/// How far a branch has been followed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// Every run that this commit calls for has been queued.
    pub commit: String,
    /// The update whose runs are being queued. It is finished before any other begins.
    pub next: Option<UpdateId>,
}

/// A pull request, or one move of a branch. Each has its runs, and statuses that report them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Update {
    pub id: UpdateId,
    pub repository: RepositoryId,
    pub branch: String,
    /// The pull request's head, or the commit to which the branch has moved.
    pub commit: String,
    /// The pull request, also for the move that merged it.
    pub pull: Option<Pull>,
    /// Whether each workspace that it affects has its [`Plan`].
    pub is_complete: bool,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub enum Kind {
    Open {
        /// A hash of the head, the base and the workspaces' settings, as they were planned.
        basis: String,
        /// Why nothing can be planned, such as a conflict.
        obstacle: Option<String>,
    },
    Closed,
    /// The update that moved the branch reports in its place.
    Merged,
    Move {
        /// The users who had approved the pull request when it was merged.
        approvers: Vec<UserId>,
        /// Why its runs wait for a person in any case.
        doubt: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pull {
    pub link: PullLink,
    pub head: String,
    pub author: Actor,
    pub is_fork: bool,
}

impl Update {
    pub fn is_open(&self) -> bool {
        matches!(self.kind, Kind::Open { .. })
    }

    pub fn is_move(&self) -> bool {
        matches!(self.kind, Kind::Move { .. })
    }
}

/// What an update does in one workspace that it affects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub update: UpdateId,
    pub workspace: WorkspaceId,
    pub commit: String,
    pub outcome: Outcome,
    /// For a pull request, a hash of the files of the merge result that the workspace uses.
    pub inputs: String,
    /// The last finished plan of the same head, which this one has replaced.
    pub earlier: Option<RunId>,
    /// All finished plans of the same head that were replaced, until there are too many to compare.
    pub replaced: Vec<RunId>,
    /// Someone with the right to plan has allowed `commit`.
    pub is_allowed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Run(RunId),
    NeedsConsent,
    Refused(String),
}

impl Plan {
    pub const MAX_COMPARED: usize = 20;

    pub fn new(update: &Update, workspace: &WorkspaceId, outcome: Outcome) -> Self {
        Self {
            update: update.id.clone(),
            workspace: workspace.clone(),
            commit: update.commit.clone(),
            outcome,
            inputs: String::new(),
            earlier: None,
            replaced: Vec::new(),
            is_allowed: false,
        }
    }

    pub fn run(&self) -> Option<&RunId> {
        match &self.outcome {
            Outcome::Run(run) => Some(run),
            Outcome::NeedsConsent | Outcome::Refused(_) => None,
        }
    }
}
