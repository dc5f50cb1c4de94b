//! Works out what a recovery would store. It changes nothing, and runs outside any transaction.

use std::collections::HashSet;

use bytes::Bytes;
use serde_json::{Value, json};

use super::evidence::Evidence;
use super::fence;
use super::source::{self, Offered, Whole};
use crate::journal::Replay;
use crate::recovery::{Report, WaitingRun};
use crate::server::authz::{Action, Principal, authorize, note_disclosure};
use crate::server::base::{Context, Failure, Result, fingerprint};
use crate::server::change::{Survey, Workroom, inventory_of, stored_inventory};
use crate::server::features::states::service::{Renumber, StagedState};
use crate::server::model::{Lock, LostApply, Run, Status, Unreadable, Workspace};

const MAY_STILL_APPLY: &str = "an agent that is cut off goes on applying, so make sure that it has \
    ended before you accept; the first line of the apply's log names its host";
const FROM_LOG: &str = "no journal was replayed, so what the state lacks is known only from the \
    apply's log, which may lack the last moments";
const NODE_MAY_HOLD_MORE: &str = "the agent has not said that it delivered everything, so its node \
    may hold more results, and those that the run's error marks as `(planned)` may exist; if more \
    arrives before the next state is written, the workspace asks for another recovery";
const UNDOES_EDITS: &str = "the current state was written since the apply, and the proposal may undo \
    what was changed in it, such as a `state rm` or a `state mv`; check what it adds and removes";
const NOT_COMPARED: &str = "the current state cannot be read from storage, so what the proposal \
    adds and removes is not listed";
const UNCHECKED: &str = "the server cannot look into this workspace's state, so it may hold some \
    of the resources that are listed as not placed";

#[derive(Default)]
pub struct Proposal {
    pub report: Report,
    /// The state to store, if it is not the current one and the proposal is to be accepted.
    pub state: Option<StagedState>,
    /// The serial by which the whole state was chosen, or 0.
    pub source_serial: u64,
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
    let report = make(context, workspace, offered, None).await?.report;
    if let Some(run) = &report.run {
        note_disclosure(context, principal, "workspace.read-recovery", run, workspace).await;
    }
    Ok(report)
}

/// If the proposal has the digest `accepted`, the file of its state is stored, but not made current.
pub async fn make(
    context: &Context,
    workspace: &Workspace,
    offered: Option<Offered>,
    accepted: Option<&str>,
) -> Result<Proposal> {
    let mut db = context.store.read();
    let workspace = db.workspace(&workspace.id).await?;
    let holder = match &workspace.lock {
        Some(Lock::Run { run }) => Some(db.run(run).await?),
        _ => None,
    };
    if let Some(run) = holder.as_ref().filter(|run| run.life.status == Status::Applying) {
        return Err(Failure::conflict(format!(
            "the apply of {0} is still under way, so nothing can be recovered yet; wait for it, or \
             stop it with `outrider runs cancel {0}`",
            run.id
        )));
    }
    let evidence = Evidence::read(&mut db, &workspace).await?;
    let loss = evidence.as_ref().and_then(Evidence::loss);
    let mut proposal = match (&evidence, &loss) {
        (Some(evidence), Some(loss)) => {
            from_evidence(context, evidence, loss, offered.as_ref(), accepted).await?
        }
        _ => Proposal::default(),
    };
    let (report, name, flag) = (&mut proposal.report, workspace.as_argument(), workspace.as_flag());
    if report.run.is_some() {
        if let Some(Run { id, .. }) = holder {
            return Err(Failure::conflict(format!(
                "there is something to recover, but {id} holds the workspace; stop it with \
                 `outrider runs cancel {id}`, or discard its plan with `outrider workspace \
                 unlock --force {name}`"
            )));
        }
        return Ok(proposal);
    }
    if let Some(evidence) = evidence.filter(|_| loss.is_none())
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
    loss: &LostApply,
    offered: Option<&Offered>,
    accepted: Option<&str>,
) -> Result<Proposal> {
    let Evidence { run, workspace, .. } = evidence;
    if offered.is_some() && workspace.settings.execution.own_backend {
        return Err(Failure::invalid(
            "the workspace keeps its own backend, so no run would read this state; write it there",
        ));
    }
    // Nomad may be slow to answer, so it is asked before others have to wait.
    let agent = fence::inspect(context, &evidence.job).await;
    let room = Workroom::enter(context, &run.id, evidence.journal_size).await;
    let (whole, unused_states) = source::choose(&room, evidence, offered).await?;
    let mut report = Report { unused_states, ..Report::default() };
    let is_demanded = evidence.is_stranded() || loss.is_unrestored;
    let newer = whole.as_ref().filter(|whole| !whole.is_current);
    if !is_demanded && loss.recovered.is_some() && newer.is_none() {
        return Ok(nothing_to_recover(evidence, report));
    }

    let current_serial = evidence.current.as_ref().map(|current| current.serial);
    let serial = whole.as_ref().map(|whole| whole.source.serial);
    let next_serial = serial.max(current_serial).unwrap_or(0).saturating_add(1);
    let replayed = replay(&room, evidence, whole.as_ref(), next_serial).await?;
    let skips_journal = replayed.is_err();
    let Replay { state, placed, mut unplaced } = replayed.unwrap_or_else(|cause| {
        report.warnings.push(format!("the journal is not used, because {cause}"));
        Replay::default()
    });
    let (state, serial) = match (state, newer) {
        (Some(state), _) => (Some(Bytes::from(state)), Some(next_serial)),
        // An earlier recovery has used up this state's serial.
        (None, Some(newer)) if serial <= current_serial => {
            (Some(Renumber::to(next_serial).pass(&newer.file)), Some(next_serial))
        }
        (None, newer) => (newer.map(|newer| newer.file.clone()), serial),
    };
    report.serial = serial;

    let after = inventory_of(state.clone().or(whole.as_ref().map(|it| it.file.clone()))).await.ok();
    if let Some(after) = after.as_ref().filter(|_| state.is_some()) {
        match stored_inventory(context, workspace.current_state.as_ref()).await {
            Ok(current) => {
                (report.added, report.removed) = (after.beyond(&current), current.beyond(after))
            }
            Err(Unreadable::Storage(_)) => report.warnings.push(NOT_COMPARED.to_owned()),
            Err(_) => {}
        }
    }
    let after = after.filter(|_| !run.execution.own_backend);
    // The log may name what the journal does not, as when the journal was cut off first.
    let (mut logged, is_checked) = Survey::unplaced_in_log(context, run, after.as_ref()).await?;
    let named = unplaced.iter().flat_map(|result| &result.addresses);
    let named: HashSet<_> = named.chain(placed.iter().map(|result| &result.address)).collect();
    logged.retain(|result| !result.addresses.iter().any(|address| named.contains(address)));
    if !is_demanded && state.is_none() && unplaced.is_empty() && logged.is_empty() {
        return Ok(nothing_to_recover(evidence, report));
    }
    let warnings = [
        (skips_journal || evidence.journal_size == 0, FROM_LOG),
        (!is_checked && !logged.is_empty(), UNCHECKED),
        (state.is_some() && evidence.has_later_state(), UNDOES_EDITS),
        (evidence.node_may_hold_more(), NODE_MAY_HOLD_MORE),
        (!agent.ended, MAY_STILL_APPLY),
    ];
    report.warnings.extend(warnings.iter().filter(|(is, _)| *is).map(|(_, text)| text.to_string()));
    unplaced.extend(logged);
    report.set_unplaced(unplaced);

    let source_serial = whole.as_ref().map_or(0, |whole| whole.rank);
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
    let state = match state.filter(|_| report.digest.as_deref() == accepted) {
        Some(state) => Some(StagedState::new(context, state).await?),
        None => None,
    };
    Ok(Proposal { report, state, source_serial, basis, skips_journal })
}

fn nothing_to_recover(evidence: &Evidence, mut report: Report) -> Proposal {
    // A state that was there before the current one has been weighed already.
    let since = evidence.current.as_ref().map(|current| current.position);
    let earlier = evidence.set_aside.iter().filter(|version| Some(version.position) < since);
    let earlier: Vec<_> = earlier.map(|version| Some(version.id.to_string())).collect();
    report.unused_states.retain(|unused| !earlier.contains(&unused.state.id));
    Proposal { report, ..Proposal::default() }
}

/// The inner error is the cause for which the journal can never be used.
async fn replay(
    room: &Workroom<'_>,
    evidence: &Evidence,
    whole: Option<&Whole>,
    serial: u64,
) -> Result<Result<Replay, String>> {
    if evidence.journal_size == 0 {
        return Ok(Ok(Replay::default()));
    }
    if let (Some(current), Some(planned_on)) = (&evidence.current, &evidence.planned_on)
        && current.lineage != planned_on.lineage
    {
        return Ok(Err("the current state has another lineage than the apply's".to_owned()));
    }
    let replayed = room.replay(whole.map(|whole| whole.file.clone()), serial).await?;
    Ok(replayed.map_err(|problem| format!("it cannot be read: {}", problem.message())))
}
