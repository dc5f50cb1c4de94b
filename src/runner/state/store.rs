//! Sends copies of the state to the job's source, during the apply and after it.

use std::path::Path;

use tokio::sync::watch;

use crate::problem::{Problem, Result};
use crate::runner::context::{Context, this_node};
use crate::runner::job_source::{StateCopy, StateStoreError, StateVersion};
use crate::runner::stop::StopReason;

/// Stores the newest copy whenever there is one, and never returns. The engine does not wait for it.
pub async fn store_checkpoints<Never>(
    context: Context<'_>,
    mut copies: watch::Receiver<Option<StateCopy>>,
) -> Never {
    while copies.changed().await.is_ok() {
        tokio::time::sleep(context.source().checkpoint_delay()).await;
        let Some(newest) = copies.borrow_and_update().clone() else { continue };
        match context.source().store_state(&newest, StateVersion::Checkpoint).await {
            Ok(()) => {}
            Err(StateStoreError::Failed(problem)) => {
                tracing::warn!("a checkpoint was not stored: {}", problem.message())
            }
            // Stop the apply: whatever it created from here on would be missing from the current
            // state.
            Err(StateStoreError::SetAside(_)) => {
                context.stop.request(StopReason::Fenced);
                break;
            }
        }
    }
    std::future::pending().await
}

/// Stores the final state. On failure the rescued copy stays, and the error says how to push it.
#[tracing::instrument(skip_all, fields(metric = "terraform.persist_state"))]
pub async fn store_final(context: Context<'_>, state: &StateCopy) -> Result<()> {
    let stored = context
        .stop
        .unless_out_of_time(context.source().store_state(state, StateVersion::Final))
        .await;
    let problem = match stored {
        Ok(Ok(())) => {
            state.discard();
            return Ok(());
        }
        Ok(Err(StateStoreError::SetAside(problem))) => {
            state.discard();
            return Err(problem.within("the state was set aside, and is not the current one"));
        }
        Ok(Err(StateStoreError::Failed(problem))) | Err(problem) => problem,
    };
    let cause = Problem::new(format!("the state could not be stored: {}", problem.message()));
    let Some(path) = &state.kept_at else {
        return Err(cause
            .also("no disk had room to rescue it")
            .hint("import the resources that the log shows as created"));
    };
    if let Err(error) = state.file.sync_all() {
        tracing::warn!("the rescued state may not survive a power cut: {error}");
    }
    Err(cause.also(rescue_location(path)).hint(context.source().rescue_advice(path)))
}

pub fn rescue_location(rescued: &Path) -> String {
    format!("it is kept in `{}` on {}", rescued.display(), this_node())
}
