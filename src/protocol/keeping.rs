//! The optional calls with which an agent hands over a journal and rescued files.

use serde::{Deserialize, Serialize};

use super::{NetworkReport, Registered, StatusReport};

/// How many bytes of the journal come before this chunk.
pub(crate) const JOURNAL_OFFSET: &str = "outrider-journal-offset";

/// The `code` of the error which says that the apply's own state has made the journal needless.
pub(crate) const JOURNAL_COVERED: &str = "journal-covered";
/// The `code` of the error which says that rescued files may still belong to a living agent.
pub(crate) const APPLY_UNDER_WAY: &str = "apply-under-way";

/// The answer to a registration, with what the control plane keeps beyond logs and states.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Welcome {
    #[serde(flatten)]
    pub registered: Registered,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outrider_keeps: Option<Keeps>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Keeps {
    pub journals: bool,
    pub rescued_files: bool,
}

/// A status report, with what a result says of the apply's journal and of the network.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct FullStatus {
    #[serde(flatten)]
    pub report: StatusReport,
    /// The journal is still on the node, since not all of it could be delivered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outrider_journal_incomplete: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outrider_network: Option<NetworkReport>,
}

/// The answer to an agent that has found files of a run, and may deliver them.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RescueTerms {
    /// How many bytes of the journal the server has had. It is null if it needs none, and never
    /// absent, so that no other document passes for this one.
    #[serde(deserialize_with = "Option::deserialize")]
    pub journal_size: Option<u64>,
}
