//! Which engine a run gets. A workspace that names none keeps to the one that wrote its state.

use super::change::Change;
use crate::protocol::{EngineKind, EngineRequest, FROM_FILE};
use crate::server::failure::Result;
use crate::server::store::{Db, Execution, Run, StateVersion, Workspace};

/// A version means nothing without its engine, so it does not depend on which CLI queued the run.
fn pinned(execution: &Execution) -> Option<EngineKind> {
    execution.engine.or(names_releases(execution).then_some(EngineKind::Terraform))
}

fn names_releases(execution: &Execution) -> bool {
    execution.engine_version.as_ref().is_some_and(|version| version.trim() != FROM_FILE)
}

pub(super) fn request_of(run: &Run) -> EngineRequest {
    EngineRequest {
        kind: pinned(&run.execution),
        preferred: run.engine,
        version: run.execution.engine_version.clone(),
        ..EngineRequest::default()
    }
}

pub(super) async fn writer_of(db: &mut Db, state: &StateVersion) -> Result<Option<EngineKind>> {
    let (None, Some(run)) = (state.engine, &state.run) else { return Ok(state.engine) };
    let run = db.run(run).await?;
    Ok(pinned(&run.execution).or(run.engine))
}

async fn remembered(db: &mut Db, workspace: &Workspace) -> Result<Option<EngineKind>> {
    let Some(current) = &workspace.current_state else { return Ok(None) };
    let state = db.state_version(current).await?;
    writer_of(db, &state).await
}

/// A first version that is given without an engine must not turn OpenTofu's state over to Terraform.
pub(super) async fn complete_pin(
    db: &mut Db,
    workspace: &mut Workspace,
    old: &Execution,
) -> Result<()> {
    let new = &workspace.settings.execution;
    if new.engine.is_none() && names_releases(new) && pinned(old).is_none() {
        let engine = remembered(db, workspace).await?;
        workspace.settings.execution.engine = engine.filter(|kind| *kind == EngineKind::Tofu);
    }
    Ok(())
}

impl Change<'_> {
    /// Gives a new run that no CLI queued the state's engine, and tells of a CLI that brings the other.
    pub(super) async fn recall_engine(&mut self, run: &mut Run) -> Result<()> {
        if pinned(&run.execution).is_some() {
            return Ok(());
        }
        let Some(writer) = remembered(&mut self.db, &self.workspace).await? else { return Ok(()) };
        let cli = *run.engine.get_or_insert(writer);
        if cli == writer || run.execution.engine_version.is_some() {
            return Ok(());
        }
        let warning = format!(
            "warning: {writer} wrote this workspace's state, and this run asks for {cli}, whose CLI queued it\n\
             hint: to keep to {writer}, run `outrider workspace update {} --engine {}`\n",
            self.workspace.name,
            writer.program()
        );
        self.say(&run.id, run.life.phase, &warning).await
    }
}
