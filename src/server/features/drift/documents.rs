//! The result of a drift check, as the API shows it.

use jiff::Timestamp;
use serde::Serialize;

use crate::server::http::jsonapi::Resource;
use crate::server::model::{Assessment, Run};

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct AssessmentAttributes {
    drifted: bool,
    succeeded: bool,
    error_msg: Option<String>,
    created_at: Timestamp,
    resource_additions: u64,
    resource_changes: u64,
    resource_destructions: u64,
}

/// `run` is the check that gave `result`.
pub fn assessment_resource(result: &Assessment, run: &Run) -> Resource<AssessmentAttributes> {
    let changes = result.changes.unwrap_or_default();
    let attributes = AssessmentAttributes {
        drifted: result.drifted(),
        succeeded: result.changes.is_some(),
        error_msg: run.progress.error.clone(),
        created_at: result.created_at,
        resource_additions: changes.resource_additions,
        resource_changes: changes.resource_changes,
        resource_destructions: changes.resource_destructions,
    };
    Resource::new("assessment-results", result.id(), attributes)
        .link("workspace", "workspaces", &run.workspace)
        .link("run", "runs", &run.id)
}
