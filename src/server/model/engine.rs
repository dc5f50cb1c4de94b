//! Which engine a run gets. A workspace that names none keeps to the one that wrote its state.

use super::run::Run;
use super::state::StateVersion;
use super::workspace::{Execution, Workspace};
use crate::protocol::{EngineKind, EngineRequest, FROM_FILE};
use crate::server::base::{Db, Result};

/// Returns the engine that the settings fix. A version without an engine means Terraform, so that
/// its meaning does not depend on which CLI queued the run.
pub fn pinned(execution: &Execution) -> Option<EngineKind> {
    execution.engine.or(names_releases(execution).then_some(EngineKind::Terraform))
}

pub fn names_releases(execution: &Execution) -> bool {
    execution.engine_version.as_ref().is_some_and(|version| version.trim() != FROM_FILE)
}

pub fn engine_request_of(run: &Run) -> EngineRequest {
    EngineRequest {
        kind: pinned(&run.execution),
        preferred: run.engine,
        version: run.execution.engine_version.clone(),
        ..EngineRequest::default()
    }
}

/// Returns the engine that wrote `state`, if that is known.
pub async fn writer_of(db: &mut Db, state: &StateVersion) -> Result<Option<EngineKind>> {
    let (None, Some(run)) = (state.engine, &state.run) else { return Ok(state.engine) };
    let run = db.run(run).await?;
    Ok(pinned(&run.execution).or(run.engine))
}

/// Returns the engine that wrote the workspace's current state, if that is known.
pub async fn remembered(db: &mut Db, workspace: &Workspace) -> Result<Option<EngineKind>> {
    let Some(current) = &workspace.current_state else { return Ok(None) };
    let state = db.state_version(current).await?;
    writer_of(db, &state).await
}
