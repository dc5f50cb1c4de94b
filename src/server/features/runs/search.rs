//! What a list of runs can be filtered by.

use std::ops::Range;

use jiff::Timestamp;

use crate::protocol::WorkspaceId;
use crate::server::base::PoolId;
use crate::server::model::{Operation, Status};

/// A run must meet all that is set, and one item of each list.
#[derive(Default)]
pub struct RunSearch {
    pub workspace: Option<WorkspaceId>,
    /// Names in any case, as a path takes them.
    pub workspace_names: Option<Vec<String>>,
    /// The pool that the run's workspace has at present.
    pub pools: Option<Vec<PoolId>>,
    pub is_open: bool,
    pub statuses: Option<Vec<Status>>,
    /// Empty for any.
    pub groups: Vec<StatusGroup>,
    /// Empty for any.
    pub operations: Vec<Operation>,
    pub created: Option<Range<Timestamp>>,
    /// Part of the creator's name, in any case.
    pub creator_part: String,
    /// Part of the id, the message or the creator's name, in any case.
    pub text_part: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum StatusGroup {
    Final,
    NonFinal,
    Discardable,
}
