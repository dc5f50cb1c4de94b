//! Tells the job's source which modules of a registry the configuration calls.

use std::collections::BTreeSet;

use super::sensitive::installed_modules;
use crate::problem::Result;
use crate::protocol::{FetchedModule, MAX_FETCHED_MODULES, RegistrySource, is_public_registry};
use crate::runner::job_source::Artifact;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::CONFIG;
use crate::runner::workdir::files::{blocking, write_private};

/// The list is only shown to people, so a failure is a warning.
pub async fn report(bench: &Workbench<'_>) {
    if bench.context.source().wants(Artifact::ModuleList)
        && let Err(problem) = send(bench).await
    {
        let cause = problem.message();
        bench.context.log.line(&format!("warning: the modules in use were not reported: {cause}"));
    }
}

async fn send(bench: &Workbench<'_>) -> Result<()> {
    let (tree, root) = (bench.workdir.real(CONFIG), bench.manifest.module_dir.clone());
    let installed = blocking(move || Ok(installed_modules(&fs_err::canonicalize(tree)?, &root)));
    let private = installed.await?.into_iter().filter_map(|module| {
        let source = RegistrySource::parse(&module.source)?;
        let is_private = !module.version.is_empty() && !is_public_registry(source.host);
        is_private.then_some(FetchedModule { source: module.source, version: module.version })
    });
    let private =
        Vec::from_iter(BTreeSet::from_iter(private).into_iter().take(MAX_FETCHED_MODULES));
    if private.is_empty() {
        return Ok(());
    }
    let file = bench.private.path().join("modules.json");
    write_private(&file, serde_json::to_vec(&private)?)?;
    let store = bench.context.source().store(Artifact::ModuleList, &file);
    bench.context.stop.unless_requested(store).await
}
