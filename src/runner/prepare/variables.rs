//! Writes the job's Terraform variables and backend settings to the files that the engine reads.

use super::input_checks::PLAN_AGAIN;
use crate::problem::{Explain, Result};
use crate::runner::context::Context;
use crate::runner::environment::Environment;
use crate::runner::own_backend::BackendSettings;
use crate::runner::snapshot::Manifest;
use crate::runner::variables::VariableFiles;
use crate::runner::workdir::Workdir;

/// Returns the `-var-file` flags for the plan, and those for the apply of the saved plan.
pub fn write_files(
    context: Context<'_>,
    workdir: &Workdir,
    manifest: &Manifest,
) -> Result<(Vec<String>, Vec<String>)> {
    let mut files =
        VariableFiles::new(&context.job.variables, &manifest.sensitive_variables, context.secrets)?;
    let plan_flags = files.write(workdir, "run")?;
    if !manifest.engine.rereads_variables_at_apply() {
        files.keep_only(&manifest.ephemeral_variables);
    }
    Ok((plan_flags, files.write(workdir, "apply")?))
}

/// Does nothing unless the workspace keeps its own backend.
pub fn write_backend_settings(
    context: Context<'_>,
    workdir: &Workdir,
    manifest: &mut Manifest,
    environment: &mut Environment,
) -> Result<()> {
    let Some(backend) = &mut manifest.own_backend else { return Ok(()) };
    let settings = BackendSettings::new(context, workdir, &backend.kind, &manifest.engine)?;
    backend.record_or_compare(&settings).hint(PLAN_AGAIN)?;
    settings.install(context, workdir, environment)
}
