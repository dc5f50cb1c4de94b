//! Has the launchers of large providers put a [`relay`] between them and the engine.

use std::path::Path;

use crate::protocol::Phase;
use crate::providers::Offer;
use crate::relay::{self, Assignment};
use crate::runner::environment::Variables;
use crate::runner::local_backend;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::{PLAN, RELAY_NOTES, job_relay_notes};

/// In the run's environment, with any value.
const OPT_OUT: &str = "OUTRIDER_NO_RELAY";

/// For a command that makes the plan or reads it. Any other may want a provider's whole schema.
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
