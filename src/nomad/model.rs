//! The parts of Nomad's documents that we read. Nomad writes an empty map or list as `null`.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

pub(super) fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// A job's meta may hold a ticket, so this type has no `Debug`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Job {
    #[serde(rename = "ID")]
    pub id: String,
    pub status: String,
    pub stop: bool,
    #[serde(default, deserialize_with = "or_empty")]
    pub meta: BTreeMap<String, String>,
}

impl Job {
    pub fn is_placed(&self) -> bool {
        self.status == "running"
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Dispatch<'a> {
    /// Nomad puts this into the child's id, between `dispatch-` and the time.
    pub id_prefix_template: &'a str,
    pub meta: BTreeMap<&'a str, &'a str>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Allocation {
    #[serde(rename = "ID")]
    pub id: String,
    pub create_index: u64,
    pub client_status: ClientStatus,
    #[serde(default, deserialize_with = "or_empty")]
    pub task_states: BTreeMap<String, TaskState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ClientStatus {
    Pending,
    Running,
    /// Also the status of an allocation that was stopped or drained.
    Complete,
    Failed,
    /// The allocation's node stopped answering, and Nomad gave the allocation up.
    Lost,
    /// The allocation's node is not answering. A status that this client does not know is read as
    /// this one.
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct TaskState {
    #[serde(default, deserialize_with = "or_empty")]
    pub events: Vec<TaskEvent>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct TaskEvent {
    #[serde(rename = "Type")]
    pub kind: String,
    #[serde(default)]
    pub display_message: String,
    #[serde(default, deserialize_with = "or_empty")]
    pub details: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Evaluation {
    pub modify_index: u64,
    /// Why placement failed, by task group.
    #[serde(rename = "FailedTGAllocs", default, deserialize_with = "or_empty")]
    pub failures: BTreeMap<String, PlacementFailure>,
}

/// Why no node fits a task group. The maps count the nodes that each reason ruled out.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct PlacementFailure {
    #[serde(default, deserialize_with = "or_empty")]
    pub dimension_exhausted: BTreeMap<String, u64>,
    #[serde(default, deserialize_with = "or_empty")]
    pub constraint_filtered: BTreeMap<String, u64>,
    #[serde(default, deserialize_with = "or_empty")]
    pub quota_exhausted: Vec<String>,
}
