//! How features learn of a change, inside its transaction.

use async_trait::async_trait;

use super::transaction::Change;
use crate::server::base::Result;
use crate::server::model::{Mode, Run, Status, TimelineEvent};

/// A feature that reacts to changes. What it writes is committed with the change, or not at all. It
/// must not read a blob, scan a log or use the network, since the workspace is locked.
#[async_trait]
pub trait Observer: Send + Sync {
    /// Called when `run` is new, or has a new status.
    async fn run_changed(&self, change: &mut Change<'_>, run: &Run) -> Result<()>;

    /// Called when `run` has a new verdict or approval, or its gate begins or ceases to hold it.
    async fn gate_changed(
        &self,
        _change: &mut Change<'_>,
        _run: &Run,
        _before: &Run,
    ) -> Result<()> {
        Ok(())
    }

    /// Called when the agent of a finished plan has delivered its exports, or never will.
    async fn exports_ended(&self, _change: &mut Change<'_>, _run: &Run) -> Result<()> {
        Ok(())
    }

    /// Called before the workspace is saved, if it differs from `change.as_found`.
    async fn workspace_changed(&self, _change: &mut Change<'_>) -> Result<()> {
        Ok(())
    }
}

/// The observers, in the order in which they are called.
pub struct Observers(pub Vec<Box<dyn Observer>>);

impl Change<'_> {
    /// Records that `run` is new, or has a new status.
    pub async fn record_status(&mut self, run: &Run) -> Result<()> {
        let status = run.life.status;
        if status != Status::Pending {
            self.db.add_to_timeline(&run.id, TimelineEvent::Became { status }).await?;
        }
        if run.life.mode != Mode::Speculative {
            self.workspace.last_run = Some(run.id.clone());
        }
        for observer in &self.context.part::<Observers>().0 {
            observer.run_changed(self, run).await?;
        }
        Ok(())
    }

    pub(super) async fn notify_gate_changed(&mut self, run: &Run, before: &Run) -> Result<()> {
        for observer in &self.context.part::<Observers>().0 {
            observer.gate_changed(self, run, before).await?;
        }
        Ok(())
    }

    pub(super) async fn notify_exports_ended(&mut self, run: &Run) -> Result<()> {
        for observer in &self.context.part::<Observers>().0 {
            observer.exports_ended(self, run).await?;
        }
        Ok(())
    }

    pub(super) async fn notify_workspace_changed(&mut self) -> Result<()> {
        for observer in &self.context.part::<Observers>().0 {
            observer.workspace_changed(self).await?;
        }
        Ok(())
    }
}
