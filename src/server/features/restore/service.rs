//! Makes restored data safe to serve. A run that was open in the backup may have been applied since.

use futures_util::TryStreamExt;

use crate::checks::{Finding, enforce};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{Signal, WorkspaceId};
use crate::server::base::Context;
use crate::server::change::Change;
use crate::server::features::{git, states};
use crate::server::model::{Event, Status};

pub const CAUSE: &str = "the server was restored from a backup in which this run was still open";

/// Ends every open run, and checks that every current state can be read.
pub async fn settle_restore(context: &Context) -> Result<()> {
    let findings = settle(context).await?;
    enforce(&findings)?;
    let states = findings.iter().filter(|it| matches!(it, Finding::Passed(_))).count();
    tracing::info!("no run is open, and all {states} current states can be read");
    Ok(())
}

/// Ends every open run, and returns a finding for each current state.
pub async fn settle(context: &Context) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    let workspaces = context.store.read().all_workspaces().await?;
    if workspaces.is_empty() {
        let problem = Problem::new("this database has no workspace");
        findings.push(Finding::warning(problem.hint("make sure that it is the restored one")));
    }
    git::service::distrust_cursors(context).await?;
    let mut ended = 0;
    for workspace in &workspaces {
        ended += end_open_runs(context, &workspace.id).await?;
        let Some(state) = &workspace.current_state else { continue };
        let read = async {
            let bytes = states::service::open_state(context, state).await?.bytes;
            Result::<()>::Ok(bytes.try_for_each(async |_| Ok(())).await?)
        };
        let outcome = (read.await)
            .explain(format_args!("cannot read the state of {}", workspace.slug()))
            .hint("restore all blobs, from a copy that was made after the database's");
        findings.push(Finding::from(outcome.map(|()| format!("read {state}"))));
    }
    tracing::info!("ended {ended} open runs in {} workspaces", workspaces.len());
    Ok(findings)
}

/// Ends a workspace's open runs, and returns their number. It uses one transaction, so that the end
/// of one run does not start the next.
async fn end_open_runs(context: &Context, workspace: &WorkspaceId) -> Result<usize> {
    let seen = context.store.read().open_runs_of(workspace).await?;
    let apply =
        seen.iter().find(|run| matches!(run.life.status, Status::ApplyQueued | Status::Applying));
    let mut change = match apply.and_then(|run| run.progress.job.as_ref()) {
        Some(job) => Change::of_restored_job(context, job).await?.0,
        None => Change::begin(context, workspace).await?,
    };
    let runs = change.db.open_runs_of(workspace).await?;
    let count = runs.len();
    for mut run in runs {
        if run.life.status == Status::ApplyQueued {
            change.fire(&mut run, Event::Claimed, None).await?;
        }
        let event = match run.life.status {
            // A lost apply leaves the workspace locked.
            Status::Applying => Event::AgentLost,
            Status::Planning => Event::Overran,
            status if status.awaits_confirmation() => Event::Discard,
            _ => Event::Stop(Signal::Cancel),
        };
        run.progress.error = Some(CAUSE.to_owned());
        change.fire(&mut run, event, Some(CAUSE)).await?;
    }
    change.commit().await?;
    Ok(count)
}
