//! The variables that make the launcher of a provider start it behind a [`relay`].

use std::path::Path;

use crate::problem::{Problem, Result};
use crate::providers::Offer;
use crate::relay::{self, Assignment};
use crate::runner::environment::Variables;
use crate::runner::local_backend;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::{JOURNAL_SOCKET, PLAN, RELAY_NOTES, STATE, job_relay_notes};

/// Turns the relay off when the run's environment sets it to anything but an empty string.
const OPT_OUT: &str = "OUTRIDER_NO_RELAY";

/// What the relays do besides their usual shortcuts.
#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    None,
    NarrowSchemas,
    FeedJournal,
}

/// Adds the relay's variables to `env`. Use it only for a command that makes or reads the plan,
/// since any other may need a provider's whole schema.
pub fn added_to(mut env: Variables, bench: &Workbench<'_>, duty: Duty) -> Variables {
    env.extend(variables(bench, duty));
    env
}

/// The relay's program. Fails, with the reason, if the run has none.
pub fn program<'a>(bench: &'a Workbench<'_>) -> Result<&'a str> {
    if bench.environment.get(OPT_OUT).is_some_and(|value| !value.is_empty()) {
        return Err(Problem::new(format!("{OPT_OUT} is set")));
    }
    let program = bench.relay.as_deref().and_then(Path::to_str);
    program.ok_or_else(|| Problem::new("the run cannot start the agent's program as a relay"))
}

fn variables(bench: &Workbench<'_>, duty: Duty) -> Variables {
    let (workdir, run) = (&bench.workdir, bench.context.job);
    let offer = bench.offer.as_ref().filter(|_| bench.manifest.engine.asks_for_schemas_once());
    let shortcuts_for = offer.map(Offer::large_providers).unwrap_or_default();
    let takes_shortcuts = !shortcuts_for.is_empty();
    let may_narrow = duty == Duty::NarrowSchemas && run.carries_state();
    let records = duty == Duty::FeedJournal;
    let state = local_backend::state_file(&run.workspace).ok().map(|file| workdir.seen(file));
    let assignment = Assignment {
        module_dir: bench.session.directory.clone(),
        shortcuts_for,
        lasting_notes: workdir.seen(Path::new(PLAN).join(RELAY_NOTES)),
        passing_notes: workdir.seen(job_relay_notes()),
        state: state.filter(|_| may_narrow),
        journal: records.then(|| workdir.seen(Path::new(STATE).join(JOURNAL_SOCKET))),
        tuning: bench.provider_tuning.clone(),
    };
    match (program(bench), serde_json::to_string(&assignment)) {
        (Ok(program), Ok(assignment)) if takes_shortcuts || records => Variables::from([
            (relay::PROGRAM_VARIABLE.to_owned(), program.to_owned()),
            (relay::ASSIGNMENT_VARIABLE.to_owned(), assignment),
        ]),
        _ => Variables::new(),
    }
}
