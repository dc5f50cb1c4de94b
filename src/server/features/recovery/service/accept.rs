//! Carries out a proposal that a person has accepted.

use serde_json::json;

use super::evidence::Evidence;
use super::fence;
use super::proposal::{self, Proposal};
use super::source::Offered;
use crate::protocol::{RunId, Signal};
use crate::recovery::Report;
use crate::server::authz::{Action, Principal, authorize};
use crate::server::base::{Actor, Context, Failure, Result};
use crate::server::change::Change;
use crate::server::model::{Event, LostApply, Recovered, Run, TimelineEvent, Workspace};

/// The `code` of the refusal of a proposal that is no longer the one which the server would make.
pub const PROPOSAL_OUTDATED: &str = "proposal-outdated";

pub struct Acceptance {
    /// The digest of the proposal that the person was shown.
    pub digest: String,
    pub keep_runs: bool,
    /// Whether to accept even if the agent is reported as running.
    pub ignore_running_agent: bool,
    /// The file that the proposal was made with, if any.
    pub offered: Option<Offered>,
}

/// Stops the agent of the workspace's lost apply, so that a proposal has all that it delivers.
pub async fn stop_lost_agent(
    context: &Context,
    principal: &Principal,
    workspace: &Workspace,
) -> Result<()> {
    authorize(principal, Action::BreakAnyLock, workspace)?;
    match Evidence::read(&mut context.store.read(), workspace).await? {
        Some(evidence) if evidence.loss().is_some() => fence::stop(context, &evidence.job).await,
        _ => Ok(()),
    }
}

/// Stores the proposed state, cancels the waiting runs and unlocks, all in one transaction. It changes
/// nothing if there is nothing to recover, as after an earlier acceptance. The journal stays until the
/// next state, so that whatever the node still delivers can be replayed with it.
pub async fn accept(
    context: &Context,
    principal: &Principal,
    workspace: &Workspace,
    acceptance: Acceptance,
) -> Result<Report> {
    authorize(principal, Action::WriteState, workspace)?;
    stop_lost_agent(context, principal, workspace).await?;
    let Proposal { mut report, state, source_serial, basis, skips_journal } =
        proposal::make(context, workspace, acceptance.offered, Some(&acceptance.digest)).await?;
    let Some(digest) = report.digest.clone() else { return Ok(report) };
    if digest != acceptance.digest {
        return Err(outdated(workspace));
    }
    if let Some(agent) =
        report.agent.as_ref().filter(|it| it.running && !acceptance.ignore_running_agent)
    {
        return Err(Failure::conflict(format!(
            "the agent has been told to stop, and may still be applying, so nothing was changed \
             ({}); try again when it has ended, or pass --ignore-running-agent if you know that it has",
            agent.detail
        )));
    }

    let mut change = Change::begin(context, &workspace.id).await?;
    let evidence = Evidence::read(&mut change.db, &change.workspace).await?;
    let evidence = evidence.filter(|now| now.summary() == basis);
    let evidence = evidence.ok_or_else(|| outdated(workspace))?;
    change.require_free_for(principal).await?;
    let (run, by) = (&evidence.run.id, Actor::from(principal).name);
    let mut version = None;
    if let Some(staged) = state {
        version = Some(staged.make_current(&mut change, principal, run).await?);
    }
    if !acceptance.keep_runs {
        for mut waiting in evidence.waiting {
            cancel(&mut change, principal, &mut waiting, run).await?;
            report.canceled_runs.push(waiting.id.to_string());
        }
    }
    if report.unlocks {
        change.workspace.lock = None;
    }
    change.workspace.lost_apply = Some(LostApply {
        // Another release may be able to read a journal that this one cannot.
        is_unrestored: skips_journal,
        recovered: Some(Recovered { source_serial }),
        ..LostApply::of(run)
    });
    let asked = TimelineEvent::Asked { action: "recover".to_owned(), by, comment: None };
    change.db.add_to_timeline(run, asked).await?;
    let details = json!({
        "digest": digest,
        "state-version": version,
        "serial": report.serial,
        "placed": report.placed.len(),
        "unplaced": report.unplaced.len(),
        "canceled-runs": report.canceled_runs,
        "agent-ended": report.agent.as_ref().is_some_and(|agent| agent.ended),
    });
    change.audit(principal, "workspace.recover", run, details).await?;
    let (id, slug) = (run.clone(), workspace.slug());
    change.db.after_commit(move || tracing::info!(run = %id, workspace = %slug, "recovered"));
    change.commit().await?;
    Ok(Report { accepted: true, stored: version.is_some(), ..report })
}

async fn cancel(
    change: &mut Change<'_>,
    principal: &Principal,
    waiting: &mut Run,
    lost: &RunId,
) -> Result<()> {
    let (by, comment) = (Actor::from(principal).name, format!("recovering {lost}"));
    let cause = format!("The run was canceled by {by}, who recovered the apply of {lost}.");
    change.audit(principal, "run.cancel", &waiting.id, json!({"comment": comment})).await?;
    let asked = TimelineEvent::Asked { action: "cancel".to_owned(), by, comment: Some(comment) };
    change.db.add_to_timeline(&waiting.id, asked).await?;
    change.fire(waiting, Event::Stop(Signal::Cancel), Some(&cause)).await
}

fn outdated(workspace: &Workspace) -> Failure {
    let refusal = Failure::conflict(format!(
        "the state, the journal, the set-aside states or the waiting runs have changed since this \
         proposal was shown, so nothing was stored; look at it again, as with `{}`",
        workspace.recover_command()
    ));
    Failure { code: Some(PROPOSAL_OUTDATED), ..refusal }
}
