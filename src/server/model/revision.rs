//! The commit from which a configuration was fetched, and the order of a workspace's commits.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::protocol::RunId;
use crate::server::base::UpdateId;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revision {
    /// Such as `OWNER/REPO`.
    pub repository: String,
    /// The branch that the workspace follows.
    pub branch: String,
    /// A commit of that branch, or the head of a pull request whose merge result this is.
    pub commit: String,
    pub pull_request: Option<PullLink>,
    /// Where its runs are reported.
    pub update: Option<UpdateId>,
    /// Orders the commits of one workspace as its branch had them. A pull request has none.
    pub position: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullLink {
    pub number: u64,
    pub title: String,
    pub url: Option<String>,
}

impl fmt::Display for PullLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (#{})", self.title, self.number)
    }
}

/// How far a workspace has come on its branch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Commits {
    /// The branch, once the workspace has had a configuration from it.
    pub branch: Option<String>,
    /// The position of the newest commit that it has had.
    pub newest: i64,
    pub applied: Option<AppliedCommit>,
    /// It has missed a commit that affects it, so the branch's next commit gets a run in any case.
    pub is_behind: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppliedCommit {
    pub commit: String,
    pub position: i64,
}

impl AppliedCommit {
    pub fn forbids(&self, older: &str) -> String {
        format!(
            "the commit {older:.12} is older than {:.12}, which has been applied; to go back, push \
             a new commit that reverts it",
            self.commit
        )
    }
}

impl Commits {
    pub fn has_newer_than(&self, revision: Option<&Revision>) -> bool {
        revision.and_then(|it| it.position).is_some_and(|position| position < self.newest)
    }

    /// Why a configuration can no longer be applied, if a newer commit has been.
    pub fn why_overtaken(&self, revision: Option<&Revision>) -> Option<String> {
        let (revision, applied) = revision.zip(self.applied.as_ref())?;
        let is_older = revision.position? < applied.position && revision.commit != applied.commit;
        is_older.then(|| applied.forbids(&revision.commit))
    }
}

/// How the plan of a merge compares with the one that its pull request showed.
#[derive(Clone, Debug, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "status", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Review {
    Awaited {
        reviewed: RunId,
    },
    Same {
        reviewed: RunId,
    },
    Different {
        reviewed: RunId,
        differences: Vec<String>,
    },
    /// There is nothing to compare it with, so it waits for a person.
    Unchecked {
        reason: String,
    },
}

impl Review {
    pub fn reviewed(&self) -> Option<&RunId> {
        match self {
            Self::Awaited { reviewed } | Self::Same { reviewed } => Some(reviewed),
            Self::Different { reviewed, .. } => Some(reviewed),
            Self::Unchecked { .. } => None,
        }
    }

    pub fn differences(&self) -> &[String] {
        if let Self::Different { differences, .. } = self { differences } else { &[] }
    }
}

impl fmt::Display for Review {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Awaited { .. } => {
                f.write_str("Its changes have not been compared with the reviewed plan.")
            }
            Self::Same { .. } => f.write_str("Its changes are those of the reviewed plan."),
            Self::Different { .. } => f.write_str(
                "Its changes differ from the reviewed plan, so a person has to confirm it.",
            ),
            Self::Unchecked { reason } => write!(f, "A person has to confirm it, since {reason}."),
        }
    }
}
