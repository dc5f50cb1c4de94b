//! The engine's `apply` command, and what it leaves behind, whichever backend has the state.

use std::path::{Path, PathBuf};

use crate::problem::Result;
use crate::runner::environment::Variables;
use crate::runner::local_backend::EMERGENCY_STATE_FILE;
use crate::runner::session::{Command, Ended, Watcher};
use crate::runner::steps::relay_env::{self, Duty};
use crate::runner::workbench::Workbench;
use crate::runner::workdir::CONFIG;
use crate::runner::workdir::files::remove;
use crate::sandbox::Exit;

/// The command that applies `plan`, a path in the work directory.
pub fn command(
    bench: &Workbench<'_>,
    state_flags: &[&str],
    plan: &Path,
    journal: Option<Watcher>,
) -> Result<Command> {
    let duty = if journal.is_some() { Duty::FeedJournal } else { Duty::None };
    let mut env = relay_env::added_to(bench.environment.all(), bench, duty);
    if bench.manifest.engine.rereads_variables_at_apply() {
        repeat_plan_variables(bench, &mut env)?;
    }
    let mut command = bench.engine_command(&[&["apply"], state_flags].concat(), env);
    command.args.extend(bench.parallelism_flag("apply"));
    command.args.extend(bench.apply_variable_flags.clone());
    command.args.push(bench.workdir.seen_text(plan));
    Ok(Command { changes_infrastructure: true, watcher: journal, ..command })
}

/// Copies the `-var` and `-var-file` flags of `TF_CLI_ARGS_plan` to the front of
/// `TF_CLI_ARGS_apply`, so that they keep their precedence.
fn repeat_plan_variables(bench: &Workbench<'_>, env: &mut Variables) -> Result<()> {
    let of_plan = bench.environment.cli_args("TF_CLI_ARGS_plan");
    let flags = of_plan.only(|flag| matches!(flag, "var" | "var-file"))?;
    if flags.is_empty() {
        return Ok(());
    }
    // Quoting the flags again can change a secret's spelling, so the masker learns the new text.
    let secrets = bench.context.secrets;
    if bench.environment.get("TF_CLI_ARGS_plan").is_some_and(|text| secrets.mask(text) != text) {
        secrets.add(&flags);
    }
    env.entry("TF_CLI_ARGS_apply".to_owned()).or_default().insert_str(0, &format!("{flags} "));
    Ok(())
}

/// Removes any old `errored.tfstate`, to which the engine writes state that it cannot store.
/// Returns its location as a trusted directory and a path beneath that.
pub fn emergency_file(bench: &Workbench<'_>) -> Result<(PathBuf, PathBuf)> {
    remove(&bench.module_dir()?.join(EMERGENCY_STATE_FILE))?;
    Ok((bench.workdir.real(CONFIG), bench.manifest.module_dir.join(EMERGENCY_STATE_FILE)))
}

pub fn was_killed(ended: &Result<Ended>) -> bool {
    // SIGINT kills the engine only before it has installed its handler, and so before any work.
    !ended
        .as_ref()
        .is_ok_and(|ended| matches!(ended.exit, Exit::Code(0 | 1) | Exit::Signal(libc::SIGINT)))
}
