//! The variables that make the launcher of a large provider start it behind a [`relay`].

use std::path::Path;

use crate::protocol::Phase;
use crate::providers::Offer;
use crate::relay::{self, Assignment};
use crate::runner::environment::Variables;
use crate::runner::local_backend;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::{PLAN, RELAY_NOTES, job_relay_notes};

/// Turns the relay off when the run's environment sets it to anything but an empty string.
const OPT_OUT: &str = "OUTRIDER_NO_RELAY";

/// Adds the relay's variables to `env`. Use it only for a command that makes or reads the plan,
/// since any other may need a provider's whole schema.
pub fn added_to(mut env: Variables, bench: &Workbench<'_>) -> Variables {
    env.extend(variables(bench).into_iter().flatten());
    env
}

fn variables(bench: &Workbench<'_>) -> Option<[(String, String); 2]> {
    let is_wanted = bench.offer.as_ref().is_some_and(Offer::has_launchers)
        && bench.manifest.engine.asks_for_schemas_once()
        && bench.environment.get(OPT_OUT).is_none_or(str::is_empty);
    let program = bench.relay.as_ref().filter(|_| is_wanted)?.to_str()?;
    let (workdir, run) = (&bench.workdir, bench.context.job);
    let may_narrow = run.carries_state()
        && run.phase == Phase::Plan
        && bench.manifest.engine.needs_only_mentioned_schemas();
    let state = local_backend::state_file(&run.workspace).ok().map(|file| workdir.seen(file));
    let assignment = Assignment {
        module_dir: bench.session.directory.clone(),
        lasting_notes: workdir.seen(Path::new(PLAN).join(RELAY_NOTES)),
        passing_notes: workdir.seen(job_relay_notes()),
        state: state.filter(|_| may_narrow),
    };
    Some([
        (relay::PROGRAM_VARIABLE.to_owned(), program.to_owned()),
        (relay::ASSIGNMENT_VARIABLE.to_owned(), serde_json::to_string(&assignment).ok()?),
    ])
}
