//! The parts of a job's specification that the start-up checks read.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::model::or_empty;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Specification {
    pub stop: bool,
    pub parameterized_job: Option<Parameters>,
    #[serde(default, deserialize_with = "or_empty")]
    task_groups: Vec<Group>,
}

impl Specification {
    /// The first task that is neither a sidecar nor a lifecycle hook.
    pub fn main_task(&self) -> Option<&Task> {
        self.task_groups.iter().flat_map(|group| &group.tasks).find(|task| task.lifecycle.is_none())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Parameters {
    pub payload: String,
    #[serde(default, deserialize_with = "or_empty")]
    pub meta_required: Vec<String>,
    #[serde(default, deserialize_with = "or_empty")]
    pub meta_optional: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Group {
    #[serde(default, deserialize_with = "or_empty")]
    tasks: Vec<Task>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Task {
    pub driver: String,
    /// The driver's own settings.
    #[serde(default)]
    pub config: Value,
    #[serde(default, deserialize_with = "or_empty")]
    pub env: BTreeMap<String, String>,
    #[serde(rename = "KillTimeout")]
    pub kill_timeout_nanos: u64,
    #[serde(default, deserialize_with = "or_empty")]
    pub volume_mounts: Vec<VolumeMount>,
    #[serde(default, deserialize_with = "or_empty")]
    pub identities: Vec<Identity>,
    lifecycle: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct VolumeMount {
    pub destination: String,
    pub read_only: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Identity {
    pub name: String,
    #[serde(default, deserialize_with = "or_empty")]
    pub audience: Vec<String>,
    pub file: bool,
}
