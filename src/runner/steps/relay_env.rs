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
    let dropped = env.iter().filter(|(name, _)| !is_shell_name(name)).enumerate();
    let carriers: Variables = dropped
        .map(|(at, (name, value))| {
            (format!("{}{at}", relay::CARRIER_PREFIX), format!("{name}={value}"))
        })
        .collect();
    let assignment = assignment(bench, duty);
    let has_work = bench.manifest.uses_providers
        && (!assignment.shortcuts_for.is_empty()
            || assignment.journal.is_some()
            || !carriers.is_empty());
    if let Some(program) = bench.relay.as_deref().and_then(Path::to_str).filter(|_| has_work)
        && let Ok(assignment) = serde_json::to_string(&assignment)
    {
        env.insert(relay::PROGRAM_VARIABLE.to_owned(), program.to_owned());
        env.insert(relay::ASSIGNMENT_VARIABLE.to_owned(), assignment);
        env.extend(carriers);
    }
    env
}

/// Fails, with the reason, if the run's providers get no relay.
pub fn check(bench: &Workbench<'_>) -> Result<()> {
    if bench.environment.get(OPT_OUT).is_some_and(|value| !value.is_empty()) {
        return Err(Problem::new(format!("{OPT_OUT} is set")));
    }
    let program = bench.relay.as_deref().and_then(Path::to_str).map(drop);
    program.ok_or_else(|| Problem::new("the run cannot start the agent's program as a relay"))
}

fn assignment(bench: &Workbench<'_>, duty: Duty) -> Assignment {
    let (workdir, run, is_on) = (&bench.workdir, bench.context.job, check(bench).is_ok());
    let takes_shortcuts = is_on && bench.manifest.engine.asks_for_schemas_once();
    let offer = bench.offer.as_ref().filter(|_| takes_shortcuts);
    let state = local_backend::state_file(&run.workspace).ok().map(|file| workdir.seen(file));
    Assignment {
        module_dir: bench.session.directory.clone(),
        shortcuts_for: offer.map(Offer::large_providers).unwrap_or_default(),
        lasting_notes: workdir.seen(Path::new(PLAN).join(RELAY_NOTES)),
        passing_notes: workdir.seen(job_relay_notes()),
        state: state.filter(|_| duty == Duty::NarrowSchemas && run.carries_state()),
        journal: (is_on && duty == Duty::FeedJournal)
            .then(|| workdir.seen(Path::new(STATE).join(JOURNAL_SOCKET))),
        tuning: bench.provider_tuning.clone(),
    }
}

fn is_shell_name(name: &str) -> bool {
    !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
