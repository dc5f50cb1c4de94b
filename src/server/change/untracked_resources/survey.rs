//! Reads an apply's logs and states. That can take long, so it is done before the workspace is locked.

use std::collections::HashSet;
use std::time::Duration;

use super::log::Creations;
use super::reading::stored_inventory;
use super::report::{checked_report, unchecked_report, unplaced};
use super::workroom::Workroom;
use crate::journal::{Operation, Replay, Unplaced};
use crate::problem::Problem;
use crate::protocol::Phase;
use crate::server::base::{Context, Result, StateVersionId};
use crate::server::model::{Inventory, JobRecord, Run, Unreadable, Workspace};

const SCAN_BYTES: usize = 1 << 20;
/// How long a survey waits for a recovery to make room, since other deadlines wait for the survey.
const PATIENCE: Duration = Duration::from_secs(5);

/// What an apply's logs show as created, with its journal and the states before and after it.
pub struct Survey {
    /// The state that was current when the survey was made.
    pub state: Option<StateVersionId>,
    /// How much of the apply's log and journal its agent had delivered by then.
    pub log_received: u64,
    pub journal_size: u64,
    creations: Creations,
    journal: Journal,
    before: Result<Inventory, Unreadable>,
    after: Result<Inventory, Unreadable>,
}

/// How the apply's journal compares with the current state.
enum Journal {
    /// There is none, or it adds nothing.
    Covered,
    /// It has results that the state lacks. A recovery creates the objects at these addresses.
    Ahead(HashSet<String>),
    /// It is damaged or too large, or cannot be read just now.
    Unreadable,
}

impl Survey {
    pub async fn of(context: &Context, apply: &JobRecord) -> Result<Self> {
        let run = context.store.read().run(&apply.run).await?;
        let creations = scan(context, &run).await?;
        let state = context.store.read().workspace(&run.workspace).await?.current_state;
        // A failure to read goes into the report, since the run has to end anyway.
        let before = stored_inventory(context, run.progress.planned_on.as_ref()).await;
        let after = stored_inventory(context, state.as_ref()).await;
        let journal_size = context.store.read().journal_size(&run.id).await?;
        let journal = match journal_size {
            0 => Journal::Covered,
            _ => compare(context, &run, state.as_ref(), journal_size)
                .await
                .unwrap_or(Journal::Unreadable),
        };
        let log_received = apply.log_received;
        Ok(Self { state, log_received, journal_size, creations, journal, before, after })
    }

    pub fn journal_may_be_ahead(&self) -> bool {
        !matches!(self.journal, Journal::Covered)
    }

    pub fn into_report(self, run: &Run, workspace: &Workspace) -> String {
        let mut creations = self.creations;
        // An agent that answered a force-cancel has delivered its whole log. Any other may not have.
        if run.life.was_force_canceled() {
            creations.forget_planned();
        }
        let restorable = match self.journal {
            Journal::Ahead(created) => created,
            Journal::Covered | Journal::Unreadable => HashSet::new(),
        };
        let pull = format!("`outrider state pull {}` after the recovery", workspace.as_flag());
        match (self.before, self.after) {
            _ if run.execution.own_backend => unchecked_report(
                creations,
                "it is in the workspace's own backend",
                "`terraform state list`",
            ),
            _ if self.state != workspace.current_state => {
                unchecked_report(creations, "the agent was still writing it", &pull)
            }
            (Ok(before), Ok(after)) => checked_report(creations, &before, &after, &restorable),
            (_, Err(cause)) | (Err(cause), _) => {
                unchecked_report(creations, &cause.to_string(), &pull)
            }
        }
    }

    /// The creations that the run's log shows as begun or finished, and that the state `after` it
    /// lacks. If a state cannot be read it returns all of them, and false.
    pub async fn unplaced_in_log(
        context: &Context,
        run: &Run,
        after: Option<&Inventory>,
    ) -> Result<(Vec<Unplaced>, bool)> {
        let creations = scan(context, run).await?;
        let before = stored_inventory(context, run.progress.planned_on.as_ref()).await.ok();
        let states = before.as_ref().zip(after);
        Ok((unplaced(creations, states), states.is_some()))
    }
}

async fn scan(context: &Context, run: &Run) -> Result<Creations> {
    let mut creations = Creations::default();
    for phase in [Phase::Plan, Phase::Apply] {
        let mut offset = 0;
        loop {
            let bytes = context.store.read().log_bytes(&run.id, phase, offset, SCAN_BYTES).await?;
            if bytes.is_empty() {
                break;
            }
            creations.feed(&bytes);
            offset += bytes.len() as u64;
        }
        creations.feed(b"\n");
    }
    Ok(creations)
}

async fn compare(
    context: &Context,
    run: &Run,
    state: Option<&StateVersionId>,
    journal_size: u64,
) -> Result<Journal, Problem> {
    let room = Workroom::enter(context, &run.id, journal_size);
    let room = tokio::time::timeout(PATIENCE, room).await?;
    let (mut file, mut serial) = (None, 0);
    if let Some(state) = state {
        serial = context.store.read().state_version(state).await?.serial;
        file = Some(room.read_state(state).await?);
    }
    let Replay { state, placed, unplaced } = room.replay(file, serial.saturating_add(1)).await??;
    if state.is_none() && !unplaced.iter().any(|result| result.finished) {
        return Ok(Journal::Covered);
    }
    let created = placed.into_iter().filter(|it| it.operation == Operation::Create);
    Ok(Journal::Ahead(created.map(|it| it.address).collect()))
}
