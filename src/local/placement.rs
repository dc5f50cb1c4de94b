//! Which file holds the state of a local run that names none.

use std::path::{Path, PathBuf};

use super::LocalRun;
use crate::folder::{DEFAULT_WORKSPACE, Module, STATE_FILE, has_content, selected_workspace};
use crate::problem::{Explain, Problem, Result};
use crate::runner::{EngineChoice, Settings};

const SAY_WHICH: &str = "say which one to use with --state";

/// The file that the engine itself would use, with one exception: a working directory without a
/// backend keeps its state at the top of the folder.
pub fn state_file(run: &LocalRun, settings: &Settings) -> Result<PathBuf> {
    let directory = run.directory.join(&run.job.working_directory);
    let default_kind = match settings.engine {
        Some(EngineChoice::OnPath(kind)) => Some(kind),
        _ => None,
    };
    let at_top = run.directory.join(STATE_FILE);
    match &Module::readings(&directory, run.job.engine.kind.or(default_kind))?[..] {
        [module] if module.keeps_local_state() => local(module, &at_top),
        [first, second] if first.keeps_local_state() || second.keeps_local_state() => {
            Err(Problem::new(format!(
                "the .tofu files in `{}` name another backend than the .tf files",
                directory.display()
            ))
            .hint("choose with --engine terraform or --engine tofu"))
        }
        _ => Ok(at_top),
    }
}

fn local(module: &Module, at_top: &Path) -> Result<PathBuf> {
    let workspace = selected_workspace(&module.directory)?;
    let own = module.state_file(&workspace).hint("name the state file with --state")?;
    module
        .check_state_has_moved(&workspace)
        .hint(format!("run `terraform init -migrate-state`, or {SAY_WHICH}"))?;
    if workspace != DEFAULT_WORKSPACE
        && !own.parent().is_some_and(Path::exists)
        && has_content(at_top)
    {
        tracing::warn!(
            "the workspace `{workspace}` is new and starts from empty state; to use `{}`, pass --state",
            at_top.display()
        );
    }
    if module.backend.is_some() || workspace != DEFAULT_WORKSPACE {
        return Ok(own);
    }
    // Starting from one file where the engine would use another would build everything again.
    if has_content(&own) && own.canonicalize().ok() != at_top.canonicalize().ok() {
        let (own, at_top) = (own.display(), at_top.display());
        return Err(Problem::new(format!("`{own}` exists, but the default state is `{at_top}`"))
            .hint(SAY_WHICH));
    }
    Ok(at_top.to_owned())
}
