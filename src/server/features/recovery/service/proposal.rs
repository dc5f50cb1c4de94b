//! Works out what a recovery would store. It changes nothing, and runs outside any transaction.

use std::collections::HashSet;

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::evidence::Evidence;
use super::fence;
use super::source::{self, Offered, Whole};
use crate::journal::Replay;
use crate::recovery::{Report, WaitingRun};
use crate::server::authz::{Action, Principal, authorize, note_disclosure};
use crate::server::base::{Context, Failure, Result, fingerprint};
use crate::server::change::{Survey, inventory_of, replay_journal, stored_inventory};
use crate::server::model::{Inventory, Lock, Run, Status, Workspace};

/// A proposal holds a journal and several states in memory, so only this many are made at once.
static MAKING: Semaphore = Semaphore::const_new(2);

const MAY_STILL_APPLY: &str = "an agent that is cut off goes on applying, so make sure that it has \
    ended before you accept; the first line of the apply's log names its host";
const FROM_LOG: &str = "no journal was replayed, so what the state lacks is known only from the \
    apply's log, which may lack the last moments; the run's error lists what else was planned";
const UNCHECKED: &str = "the server cannot look into this workspace's state, so it may hold some \
    of the resources that are listed as not placed";

#[derive(Default)]
pub struct Proposal {
    pub report: Report,
    /// The state to store, if it is not the current one.
    pub state: Option<Bytes>,
    /// The summary of the evidence that it was made from.
    pub basis: Value,
    /// Whether there is a journal that was not replayed.
    pub skips_journal: bool,
}

/// Returns what recovering the workspace would do. The report has no `run` if there is nothing to
/// recover.
pub async fn propose(
    context: &Context,
    principal: &Principal,
    workspace: &Workspace,
    offered: Option<Offered>,
) -> Result<Report> {
    authorize(principal, Action::ReadStateHistory, workspace)?;
    let report = make(context, workspace, offered).await?.report;
    if let Some(run) = &report.run {
        note_disclosure(context, principal, "workspace.read-recovery", run, workspace).await;
    }
    Ok(report)
}

pub async fn make(
    context: &Context,
    workspace: &Workspace,
    offered: Option<Offered>,
) -> Result<Proposal> {
    let _turn = MAKING.acquire().await;
    let mut db = context.store.read();
    let workspace = db.workspace(&workspace.id).await?;
    let holder = match &workspace.lock {
        Some(Lock::Run { run }) => Some(db.run(run).await?),
        _ => None,
    };
    if let Some(run) = holder.as_ref().filter(|run| run.life.status == Status::Applying) {
        return Err(Failure::conflict(format!(
            "the apply of {0} is still under way, so nothing can be recovered yet; wait for it, or \
             stop it with POST /api/v2/runs/{0}/actions/cancel",
            run.id
        )));
    }
    let evidence = Evidence::read(&mut db, &workspace).await?;
    let mut proposal = match &evidence {
        Some(evidence) if evidence.is_stranded() || !evidence.has_later_state() => {
            from_evidence(context, evidence, offered.as_ref()).await?
        }
        _ => Proposal::default(),
    };
    let (report, name, flag) = (&mut proposal.report, workspace.as_argument(), workspace.as_flag());
    if report.run.is_some() {
        if let Some(Run { id, .. }) = holder {
            return Err(Failure::conflict(format!(
                "there is something to recover, but {id} holds the workspace; stop it with POST \
                 /api/v2/runs/{id}/actions/cancel, or discard its plan with `outrider workspace \
                 unlock --force {name}`"
            )));
        }
        return Ok(proposal);
    }
    if let Some(evidence) = evidence.filter(Evidence::has_later_state)
        && let Some(current) = &evidence.current
        && let Some(aside) = evidence.set_aside.iter().find(|it| it.position > current.position)
    {
        report.warnings.push(format!(
            "{0} of {1} is not used, since a later state has been written; `outrider state pull \
             {0} {flag}` prints it",
            aside.id, evidence.run.id
        ));
    }
    if offered.is_some() {
        let advice = format!("`outrider state push {flag} FILE` stores a newer state");
        report.warnings.push(format!("the offered file is not used; {advice}"));
    }
    Ok(proposal)
}

async fn from_evidence(
    context: &Context,
    evidence: &Evidence,
    offered: Option<&Offered>,
) -> Result<Proposal> {
    let Evidence { run, workspace, .. } = evidence;
    if offered.is_some() && workspace.settings.execution.own_backend {
        return Err(Failure::invalid(
            "the workspace keeps its own backend, so no run would read this state; write it there",
        ));
    }
    let (whole, unused_states) = source::choose(context, evidence, offered).await?;
    let mut report = Report { unused_states, ..Report::default() };
    let serial = whole.as_ref().map(|whole| whole.source.serial);
    let next_serial = serial.unwrap_or(0).saturating_add(1);
    let replayed = replay(context, evidence, whole.as_ref(), next_serial).await;
    let is_replayed = matches!(replayed, Ok(Some(_)));
    let skips_journal = replayed.is_err();
    let Replay { state, placed, mut unplaced } = replayed
        .unwrap_or_else(|cause| {
            report.warnings.push(format!("the journal is not used, because {cause}"));
            None
        })
        .unwrap_or(Replay { state: None, placed: Vec::new(), unplaced: Vec::new() });
    report.serial = if state.is_some() { Some(next_serial) } else { serial };
    let newer = whole.as_ref().filter(|whole| !whole.is_current).map(|whole| whole.file.clone());
    let state = state.map(Bytes::from).or_else(|| newer.clone());
    if !evidence.is_stranded() && state.is_none() && unplaced.is_empty() {
        // A state that was there before the current one has been weighed already.
        let since = evidence.current.as_ref().map(|current| current.position);
        let earlier = evidence.set_aside.iter().filter(|version| Some(version.position) < since);
        let earlier: Vec<_> = earlier.map(|version| Some(version.id.to_string())).collect();
        report.unused_states.retain(|unused| !earlier.contains(&unused.state.id));
        return Ok(Proposal { report, ..Proposal::default() });
    }

    if let Some(newer) = newer
        && let Ok(newer) = inventory_of(Some(newer)).await
        && let Ok(current) = stored_inventory(context, workspace.current_state.as_ref()).await
    {
        (report.added, report.removed) = (newer.beyond(&current), current.beyond(&newer));
    }
    let after = inventory_of(state.clone().or(whole.as_ref().map(|it| it.file.clone()))).await;
    let after: Option<Inventory> = after.ok().filter(|_| !run.execution.own_backend);
    // The log may name what the journal does not, as when the journal was cut off first.
    let (mut logged, is_checked) = Survey::unplaced_in_log(context, run, after.as_ref()).await?;
    let named = unplaced.iter().flat_map(|result| &result.addresses);
    let named: HashSet<_> = named.chain(placed.iter().map(|result| &result.address)).collect();
    logged.retain(|result| !result.addresses.iter().any(|address| named.contains(address)));
    let agent = fence::inspect(context, &evidence.job).await;
    let warnings = [
        (!is_replayed, FROM_LOG),
        (!is_checked && !logged.is_empty(), UNCHECKED),
        (!agent.ended, MAY_STILL_APPLY),
    ];
    report.warnings.extend(warnings.iter().filter(|(is, _)| *is).map(|(_, text)| text.to_string()));
    unplaced.extend(logged);
    report.set_unplaced(unplaced);

    let (basis, source) = (evidence.summary(), whole.map(|whole| whole.source));
    // The findings count too, since a journal or a state may be readable only at times.
    let offered = offered.map(|offered| &offered.stamp);
    let shown = json!([basis, offered, source, report.serial, placed, report.unplaced]);
    let waiting = |run: &Run| WaitingRun {
        id: run.id.to_string(),
        creator: run.created_by.name.clone(),
        message: run.message.clone(),
    };
    let report = Report {
        run: Some(run.id.to_string()),
        digest: Some(fingerprint(&shown.to_string())),
        agent: Some(agent),
        source,
        changes_state: state.is_some(),
        placed,
        waiting_runs: evidence.waiting.iter().map(waiting).collect(),
        unlocks: evidence.is_stranded(),
        ..report
    };
    Ok(Proposal { report, state, basis, skips_journal })
}

/// Returns `None` if there is no journal, and the cause if there is one that cannot be used.
async fn replay(
    context: &Context,
    evidence: &Evidence,
    whole: Option<&Whole>,
    serial: u64,
) -> Result<Option<Replay>, String> {
    if evidence.journal_size == 0 {
        return Ok(None);
    }
    if let (Some(current), Some(planned_on)) = (&evidence.current, &evidence.planned_on)
        && current.lineage != planned_on.lineage
    {
        return Err("the current state has another lineage than the apply's".to_owned());
    }
    let state = whole.map(|whole| whole.file.clone());
    let replayed = replay_journal(context, &evidence.run.id, state, serial).await;
    replayed.map_err(|problem| format!("it cannot be read: {}", problem.message()))
}
