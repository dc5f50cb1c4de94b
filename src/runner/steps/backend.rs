//! Connects the engine to the backend of a workspace that keeps its own.

use std::io::Read;
use std::path::Path;

use crate::problem::{Explain, Problem, Result};
use crate::runner::own_backend::{BackendSettings, OwnBackend};
use crate::runner::workbench::Workbench;
use crate::runner::workdir::BACKEND_RECORD;
use crate::runner::workdir::files::open_regular;

const MAX_RECORD_BYTES: u64 = 16 << 20;

/// A step of its own, after the providers: it needs the job's credentials, and these can name a
/// program to run, so nothing that it fetched could be cached.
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
    // A hook may have changed the files, and the engine's parser has the last word on them anyway.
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
