//! What a list of workspaces can be filtered and ordered by.

use std::collections::BTreeSet;

use crate::server::base::ProjectId;
use crate::server::model::{DriftState, Status};

/// A workspace must meet all that is set. Tags are compared exactly, and searches in any case.
#[derive(Default)]
pub struct WorkspaceSearch {
    pub name_part: Option<String>,
    /// A whole name, in which `*` stands for any text.
    pub name_pattern: Option<String>,
    /// Part of the name, or of a plain tag.
    pub name_or_tag_part: Option<String>,
    /// Each is a plain tag, or the key of a binding.
    pub tags: BTreeSet<String>,
    pub excluded_tags: BTreeSet<String>,
    /// Keys, each with the value that it must be bound to.
    pub bindings: BTreeSet<(String, String)>,
    /// The current run must have one of these.
    pub run_statuses: Option<Vec<Status>>,
    pub project: Option<ProjectId>,
    /// What the last drift check must have found.
    pub drift: Option<DriftState>,
    pub order: Order,
    pub is_reversed: bool,
}

/// Workspaces that tie are ordered by name.
#[derive(Clone, Copy, Default)]
pub enum Order {
    #[default]
    Name,
    Creation,
    CurrentRun,
    LatestChange,
}
