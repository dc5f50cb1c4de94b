//! Keeps track of whether the state has all that a lost apply left, as more of that arrives and as
//! later states are written.

use serde_json::json;

use super::transaction::Change;
use crate::protocol::{Phase, RunId};
use crate::server::base::{Actor, AuditEntry, Result};
use crate::server::model::{Lock, LostApply, StateVersion};

impl Change<'_> {
    /// Notes that more of the work of `run` has come, if that run can still be recovered.
    pub fn note_late_results(&mut self, run: &RunId) {
        if let Some(lost) = self.workspace.loss_of(run) {
            self.workspace.lost_apply = Some(LostApply { is_unrestored: true, ..lost });
        }
    }

    /// Like [`Self::note_late_results`], for a state that was set aside, if a recovery would take it.
    pub async fn note_late_state(&mut self, late: &StateVersion) -> Result<()> {
        let Some(run) = late.run.as_ref() else { return Ok(()) };
        let Some(lost) = self.workspace.loss_of(run) else { return Ok(()) };
        if let Some(current) = &self.workspace.current_state {
            let current = self.db.state_version(current).await?;
            let known = lost.recovered.map_or(current.serial, |it| it.source_serial);
            if late.lineage != current.lineage || late.serial <= known {
                return Ok(());
            }
        }
        self.note_late_results(run);
        Ok(())
    }

    /// Takes note of a new state, which `writer` has written or was recovered for. It covers every
    /// journal but that of its writer, or of the apply that holds the lock.
    pub async fn cover_journals(&mut self, writer: Option<&RunId>) -> Result<()> {
        let kept = match &self.workspace.lock {
            Some(Lock::Run { run } | Lock::Stranded { run, .. }) => Some(run),
            _ => writer,
        };
        self.db.empty_journals(&self.workspace.id, kept).await?;
        let overtaken = self.workspace.lost_apply.as_mut().filter(|lost| Some(&lost.run) != kept);
        let Some(lost) = overtaken else { return Ok(()) };
        lost.is_overtaken = true;
        if std::mem::take(&mut lost.is_unrestored) {
            let entry = AuditEntry::new("workspace.forgo-recovery", &lost.run, json!({}));
            let actor = Actor { name: lost.run.to_string(), ..Actor::default() };
            self.db.audit(actor, entry.in_workspace(&self.workspace.name)).await?;
        }
        Ok(())
    }

    /// Tells `run`, as it begins a phase, if the state may lack results of a lost apply.
    pub(super) async fn warn_of_unrestored(&mut self, run: &RunId, phase: Phase) -> Result<()> {
        let Some(lost) = self.workspace.unrestored_run() else { return Ok(()) };
        let warning = format!(
            "Warning: {lost} has left results that the state may lack, so this run may create them \
             again. To restore them, stop this run and then run `{}`.",
            self.workspace.recover_command()
        );
        self.log_line(run, phase, &warning).await
    }
}
