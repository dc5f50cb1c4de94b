//! The operator's programs around a plan or an apply, named as for `tfc-agent`. They run in the
//! sandbox, because they work in a directory and an environment that the run controls.

use std::io::Read;
use std::path::Path;

use super::hook_exports::Exports;
use super::sensitive;
use crate::problem::{Explain, Problem, Result};
use crate::runner::session::Command;
use crate::runner::workbench::{Hook, Workbench};
use crate::runner::workdir::TMP;
use crate::runner::workdir::files::{open_directory, open_regular, remove, write_private};

const MAX_EXPORT_BYTES: u64 = 1 << 20;

pub async fn before(bench: &mut Workbench<'_>) -> Result<()> {
    let hook = bench.hooks.before.take();
    run(bench, hook).await
}

pub async fn after(bench: &mut Workbench<'_>) -> Result<()> {
    let hook = bench.hooks.after.take();
    run(bench, hook).await
}

/// Runs a hook, and adds what it wrote to `$TFC_AGENT_ENV` to the environment of later steps.
async fn run(bench: &mut Workbench<'_>, hook: Option<Hook>) -> Result<()> {
    let Some(Hook { name, program, timeout }) = hook else { return Ok(()) };
    let context = bench.context;
    context.stop.check()?;
    bench.stopwatch.begin("hooks");
    let exports = Path::new(TMP).join(format!("{name}.env"));
    open_directory(bench.workdir.root(), Path::new(TMP))?;
    write_private(&bench.workdir.real(&exports), "")?;
    bench.workdir.hand_over(&exports)?;
    let mut env = bench.environment.all();
    env.insert("TFC_AGENT_ENV".to_owned(), bench.workdir.seen_text(&exports));

    context.log.line(&format!("Running the {name} hook"));
    let command = Command::new(format!("the {name} hook"), &program, Vec::new(), env);
    let ended = bench.session.run(Command { time_limit: Some(timeout), ..command }).await;
    ended.hint("check the hook's `#!` line, and that it has Unix line endings")?.success()?;

    let exported = read_exports(bench.workdir.root(), &exports)
        .explain(format_args!("cannot read what the {name} hook exported"))?;
    // The file may hold credentials, and the directory is carried to the apply.
    remove(&bench.workdir.real(&exports))?;
    bench.environment.request(context, &exported.variables)?;
    exported.warnings.iter().for_each(|warning| context.log.line(&format!("warning: {warning}")));
    sensitive::mask(bench).await;
    Ok(())
}

fn read_exports(root: &Path, file: &Path) -> Result<Exports> {
    let mut text = String::new();
    if open_regular(root, file)?.take(MAX_EXPORT_BYTES + 1).read_to_string(&mut text)? as u64
        > MAX_EXPORT_BYTES
    {
        return Err(Problem::new("it is larger than 1 MiB"));
    }
    Exports::parse(&text)
}
