//! Notes, in a run's own transaction, what it means for its commit and its pull request.

use async_trait::async_trait;

use crate::server::base::Result;
use crate::server::change::{Change, Observer};
use crate::server::features::git::queries;
use crate::server::features::git::records::{Outcome, Plan};
use crate::server::features::git_hosts;
use crate::server::model::{AppliedCommit, Commits, Mode, Run, Status, Workspace};

pub struct GitObserver;

#[async_trait]
impl Observer for GitObserver {
    async fn run_changed(&self, change: &mut Change<'_>, run: &Run) -> Result<()> {
        note_applied(&mut change.workspace, run);
        if run.life.status == Status::Pending && run.life.mode != Mode::Speculative {
            replace_failed_run(change, run).await?;
        }
        // The plans of open pull requests were made from the state before this apply.
        if run.life.status == Status::Applied
            && change.workspace.settings.git.repository.is_some()
            && queries::make_plans_due(&mut change.db, &run.workspace).await?
        {
            want_look(change).await?;
        }
        add_news(change, run).await
    }

    async fn gate_changed(&self, change: &mut Change<'_>, run: &Run, _before: &Run) -> Result<()> {
        add_news(change, run).await
    }

    async fn exports_ended(&self, change: &mut Change<'_>, run: &Run) -> Result<()> {
        if run.review.is_some() { add_news(change, run).await } else { Ok(()) }
    }

    async fn workspace_changed(&self, change: &mut Change<'_>) -> Result<()> {
        let (old, new) = (&change.as_found.settings, &change.workspace.settings);
        let affects_pulls = old.triggers != new.triggers
            || old.execution.working_directory != new.execution.working_directory;
        if old.git.repository != new.git.repository {
            let applied = change.workspace.commits.applied.take();
            change.workspace.commits = Commits { applied, ..Commits::default() };
        }
        if affects_pulls { want_look(change).await } else { Ok(()) }
    }
}

async fn add_news(change: &mut Change<'_>, run: &Run) -> Result<()> {
    match run.revision.as_ref().and_then(|revision| revision.update.as_ref()) {
        Some(update) if !run.drift_check => queries::add_news(&mut change.db, update).await,
        _ => Ok(()),
    }
}

pub async fn want_look(change: &mut Change<'_>) -> Result<()> {
    let Some(link) = &change.workspace.settings.git.repository else { return Ok(()) };
    git_hosts::service::want_look(&mut change.db, &link.id()).await
}

/// From the start of an apply, or a whole plan that finds nothing to do, older commits are refused.
fn note_applied(workspace: &mut Workspace, run: &Run) {
    let options = &run.options;
    let is_applied = match (run.life.status, run.life.mode) {
        (Status::Applying, _) => true,
        (Status::PlannedAndFinished, Mode::Interactive | Mode::AutoApply) => {
            options.target_addrs.is_empty() && options.exclude_addrs.is_empty() && !options.destroy
        }
        _ => false,
    };
    if let Some(revision) = run.revision.as_ref().filter(|_| is_applied && !options.refresh_only)
        && let Some(position) = revision.position
        && workspace.commits.applied.as_ref().is_none_or(|applied| applied.position < position)
    {
        workspace.commits.applied =
            Some(AppliedCommit { commit: revision.commit.clone(), position });
    }
}

/// A new run of a commit whose run has failed is reported in that one's place.
async fn replace_failed_run(change: &mut Change<'_>, run: &Run) -> Result<()> {
    let (db, options) = (&mut change.db, &run.options);
    if !(options.destroy || options.refresh_only)
        && options.target_addrs.is_empty()
        && let Some(update) = run.revision.as_ref().and_then(|revision| revision.update.as_ref())
        && let Some(plan) = queries::plan(db, update, &run.workspace).await?
        && let Some(earlier) = plan.run()
        && has_failed(&db.run(earlier).await?)
    {
        queries::save_plan(db, &Plan { outcome: Outcome::Run(run.id.clone()), ..plan }, false)
            .await?;
    }
    Ok(())
}

fn has_failed(run: &Run) -> bool {
    matches!(run.life.status, Status::Errored | Status::Canceled | Status::Discarded)
}
