//! Decides how an apply's work is kept safe between two whole states.
//!
//! Every apply gets a journal if it can. Terraform also rewrites its state file after each resource,
//! which is too slow for a large state. It is spared that only if the journal covers all of the work.

use std::fs::File;
use std::io::BufWriter;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::problem::{Problem, Result};
use crate::protocol::EngineKind;
use crate::runner::journal::{Extent, Journal};
use crate::runner::saved_plan::{self, SavedPlan};
use crate::runner::state::{Backend, LiveState, backend};
use crate::runner::steps::relay_env;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::files::{blocking, open_regular, remove};
use crate::runner::workdir::{BACKEND_SOCKET, JOURNAL_SOCKET, STATE, input, plan_file};

/// Rewriting the state file costs too much from this size on, or once it adds up to this much.
const LARGE_STATE_BYTES: u64 = 1 << 20;
const LARGE_REWRITES_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub struct Safeguards<'a> {
    pub journal: Option<Journal<'a>>,
    /// The backend that takes the state file's place, and the copy of the plan that names it.
    pub backend: Option<(Backend, PathBuf)>,
}

pub async fn choose<'a>(bench: &Workbench<'a>, state: &LiveState) -> Safeguards<'a> {
    if bench.manifest.planned.is_some_and(|planned| !planned.has_changes) {
        return Safeguards::default();
    }
    let is_terraform = bench.manifest.engine.kind == EngineKind::Terraform;
    let note = |what: &str, why: &Problem| {
        let instead = if is_terraform { "after each resource" } else { "at most every 20 s" };
        let why = why.message();
        bench.context.log.line(&format!("note: {what}, since {why}; state is saved {instead}"));
    };
    let (journal, extent) = match begin_journal(bench, state).await {
        Ok(begun) => begun,
        Err(problem) => {
            note("this apply keeps no journal", &problem);
            return Safeguards::default();
        }
    };
    let is_large = is_large(state, &extent);
    let mut backend = None;
    if let Err(gap) = check_cover(bench, &extent, &journal) {
        note("the journal cannot restore all of this apply", &gap);
    } else if let Some(address) = &extent.unknown_built_in {
        if is_large || !is_terraform {
            let gap = Problem::new(format!(
                "`{address}` has no provider, and a value that only the apply will know"
            ));
            note("the journal cannot restore all of this apply", &gap);
        }
    } else if is_terraform && is_large {
        let served = serve_state(bench, state).await;
        backend = served.inspect_err(|it| note("this apply may be slow", it)).ok();
    }
    Safeguards { journal: Some(journal), backend }
}

async fn begin_journal<'a>(
    bench: &Workbench<'a>,
    state: &LiveState,
) -> Result<(Journal<'a>, Extent)> {
    let context = bench.context;
    let sink = context.source().journal().ok_or(Problem::new("the control plane takes none"))?;
    let plan = open_regular(bench.workdir.root(), &plan_file())?;
    let relays = bench.workdir.listen(JOURNAL_SOCKET)?;
    Journal::begin(context, sink, &bench.manifest.engine, (plan, state), relays).await
}

fn is_large(state: &LiveState, extent: &Extent) -> bool {
    let size = state.stored.metadata().map_or(0, |file| file.len());
    size >= LARGE_STATE_BYTES
        || extent.operations.saturating_mul(size + extent.planned_bytes) >= LARGE_REWRITES_BYTES
}

/// Fails, with the reason, unless every provider's answers and the engine's messages reach the
/// journal.
fn check_cover(bench: &Workbench<'_>, extent: &Extent, journal: &Journal) -> Result<()> {
    if bench.environment.passes("apply", "concise") {
        journal.expect_no_messages();
        return Err(Problem::new("`-concise` hides the messages that name each resource"));
    }
    if bench.engine_is_wrapped() {
        return Err(Problem::new("a wrapper may hide the engine's messages or its providers"));
    }
    if extent.providers.is_empty() {
        return Ok(());
    }
    relay_env::check(bench)?;
    let is_launched = |it: &&String| bench.offer.as_ref().is_some_and(|all| all.is_launched(it));
    if let Some(provider) = extent.providers.iter().find(|it| !is_launched(it)) {
        return Err(Problem::new(format!("{provider} cannot be started behind the relay")));
    }
    journal.expect_a_relay();
    Ok(())
}

async fn serve_state(bench: &Workbench<'_>, state: &LiveState) -> Result<(Backend, PathBuf)> {
    let served = Backend::new(state, bench.workdir.listen(BACKEND_SOCKET)?)?;
    let settings = backend::settings(&bench.workdir.seen(Path::new(STATE).join(BACKEND_SOCKET)))?;
    let (plan, copy) = (open_regular(bench.workdir.root(), &plan_file())?, input("tfplan"));
    let path = bench.workdir.real(&copy);
    blocking(move || {
        remove(&path)?;
        let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        let (mut plan, file) = (SavedPlan::new(plan)?, BufWriter::new(file));
        saved_plan::copy_with_backend(&mut plan, file, backend::KIND, settings)
    })
    .await?;
    bench.workdir.hand_over(&copy)?;
    Ok((served, copy))
}
