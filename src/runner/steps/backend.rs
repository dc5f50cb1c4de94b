//! Connects the engine to the backend of a workspace that keeps its own.

use std::io::Read;
use std::path::Path;

use crate::problem::{Explain, Problem, Result};
use crate::runner::own_backend::{BackendSettings, OwnBackend};
use crate::runner::workbench::Workbench;
use crate::runner::workdir::BACKEND_RECORD;
use crate::runner::workdir::files::open_regular;

const MAX_RECORD_BYTES: u64 = 16 << 20;

/// Runs `init` for the backend alone. This is apart from the `init` for providers because it needs
/// the job's credentials, which can name a program to run. After that, nothing fetched could be
/// cached.
#[tracing::instrument(skip_all, fields(metric = "terraform.setup_backend"))]
pub async fn connect(bench: &mut Workbench<'_>) -> Result<()> {
    let Some(OwnBackend { kind, .. }) = bench.manifest.own_backend.clone() else { return Ok(()) };
    let flag = BackendSettings::flag(&bench.workdir);
    let mut command =
        bench.engine_command(&["init", "-get=false", &flag], bench.environment.without_cli_args());
    command.args.extend(bench.early_variable_flags());
    let ended = bench.session.run(command).await?;
    ended
        .success()
        .explain(format_args!("cannot use the `{kind}` backend"))
        .hint("check the workspace's backend settings")?;
    // Check which backend the engine took: a hook may have changed the files, or the engine may
    // read them differently from the agent.
    if recorded_backend(&bench.module_dir()?).as_deref() == Some(&kind) {
        Ok(())
    } else {
        Err(Problem::new(format!("the engine did not take up the `{kind}` backend"))
            .hint("keep one backend block in the root module, and let no hook replace it"))
    }
}

fn recorded_backend(module_dir: &Path) -> Option<String> {
    let record = open_regular(module_dir, Path::new(BACKEND_RECORD)).ok()?;
    let record: serde_json::Value =
        serde_json::from_reader(std::io::BufReader::new(record.take(MAX_RECORD_BYTES))).ok()?;
    record["backend"]["type"].as_str().map(str::to_owned)
}
