//! Reads an apply's logs and states. That can take long, so it is done before the workspace is locked.

use super::log::Creations;
use super::report::{checked_report, unchecked_report};
use crate::protocol::Phase;
use crate::server::base::{Context, Failure, Result, StateVersionId};
use crate::server::model::{Inventory, JobRecord, Run, Unreadable, Workspace};

const SCAN_BYTES: usize = 1 << 20;

/// What an apply's logs show as created, with the states before and after it.
pub struct Survey {
    /// The state that was current when the survey was made.
    pub state: Option<StateVersionId>,
    /// How much of the apply's log its agent had delivered by then.
    pub log_received: u64,
    creations: Creations,
    before: Result<Inventory, Unreadable>,
    after: Result<Inventory, Unreadable>,
}

impl Survey {
    pub async fn of(context: &Context, apply: &JobRecord) -> Result<Self> {
        let run = context.store.read().run(&apply.run).await?;
        let mut creations = Creations::default();
        for phase in [Phase::Plan, Phase::Apply] {
            scan(context, &run, phase, &mut creations).await?;
        }
        let state = context.store.read().workspace(&run.workspace).await?.current_state;
        let before = inventory(context, run.progress.planned_on.as_ref()).await;
        let after = inventory(context, state.as_ref()).await;
        Ok(Self { state, log_received: apply.log_received, creations, before, after })
    }

    pub fn into_report(self, run: &Run, workspace: &Workspace) -> String {
        let mut creations = self.creations;
        // An agent that answered a force-cancel has delivered its whole log. Any other may not have.
        if run.life.was_force_canceled() {
            creations.forget_planned();
        }
        match (self.before, self.after) {
            _ if run.execution.own_backend => {
                unchecked_report(creations, "it is in the workspace's own backend")
            }
            _ if self.state != workspace.current_state => {
                unchecked_report(creations, "the agent was still writing it")
            }
            (Ok(before), Ok(after)) => checked_report(creations, &before, &after),
            (_, Err(cause)) | (Err(cause), _) => unchecked_report(creations, &cause.to_string()),
        }
    }
}

async fn scan(context: &Context, run: &Run, phase: Phase, creations: &mut Creations) -> Result<()> {
    let mut offset = 0;
    loop {
        let bytes = context.store.read().log_bytes(&run.id, phase, offset, SCAN_BYTES).await?;
        if bytes.is_empty() {
            creations.feed(b"\n");
            return Ok(());
        }
        creations.feed(&bytes);
        offset += bytes.len() as u64;
    }
}

/// Reads a state's resources. A failure goes into the report, since the run has to end anyway.
async fn inventory(
    context: &Context,
    version: Option<&StateVersionId>,
) -> Result<Inventory, Unreadable> {
    let Some(version) = version else { return Ok(Inventory::default()) };
    let read = async {
        let blob = context.store.read().state_version(version).await?.blob;
        let blob = blob.ok_or_else(|| Failure::not_found("state file"))?;
        context.store.blobs().get(&blob).await?.parse(Inventory::read).await
    };
    read.await.unwrap_or_else(|failure| Err(Unreadable::Storage(failure)))
}
