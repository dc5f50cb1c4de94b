//! Stores the plan's work directory for the apply.

use crate::problem::Result;
use crate::runner::credentials::vault_tokens;
use crate::runner::environment::is_secret;
use crate::runner::job_source::Artifact;
use crate::runner::snapshot::{self, CredentialSearch, LeftBehind};
use crate::runner::workbench::Workbench;
use crate::runner::workdir::files::blocking;

#[tracing::instrument(skip_all, fields(metric = "terraform.persist_filesystem"))]
pub async fn run(bench: &Workbench<'_>) -> Result<()> {
    let context = bench.context;
    let store = async {
        if context.source().wants(Artifact::Snapshot) {
            bench.stopwatch.begin("saving");
            let file = bench.private.path().join("snapshot.tar.gz");
            let (root, manifest, to) =
                (bench.workdir.root().to_owned(), bench.manifest.clone(), file.clone());
            let search = credentials_of(bench);
            let pack = move || {
                let left = LeftBehind::find(&root, &manifest.module_dir, &search);
                snapshot::pack(&root, &manifest, &left, &to).map(|()| left)
            };
            for file in bench.workdir.collect_container_files() {
                context.log.line(&format!(
                    "warning: the apply will not find {file:?}: it is on another file system"
                ));
            }
            let left = blocking(pack).await;
            // The `post-plan` hook is still to come.
            bench.workdir.place_container_files();
            left?.report(&bench.workdir, context.log);
            context.source().store(Artifact::Snapshot, &file).await?;
        }
        Ok(())
    };
    context.stop.unless_requested(store).await
}

/// The job's credentials. Of Terraform variables only the ephemeral ones count, since the saved plan
/// holds the others anyway.
fn credentials_of(bench: &Workbench<'_>) -> CredentialSearch {
    let (job, settings) = (bench.context.job, bench.context.settings);
    let is_ephemeral = |name: &str| bench.manifest.ephemeral_variables.contains(name);
    let is_marked = |name: &str| job.environment.iter().any(|v| v.sensitive && v.key == name);
    let mut environment = bench.environment.all();
    environment.retain(|name, value| match name.strip_prefix("TF_VAR_") {
        Some(variable) => is_ephemeral(variable),
        None => is_secret(name, value, is_marked(name)),
    });
    let backend = job.backend.iter().flatten();
    let backend = backend.filter(|v| is_secret(&v.key, v.value.expose(), v.sensitive));
    let ephemeral = job.variables.iter().filter(|variable| is_ephemeral(&variable.key));
    let given = (backend.chain(ephemeral).map(|variable| &variable.value))
        .chain(&job.token)
        .chain(&job.ssh_key)
        .chain(job.shared_states.as_ref().map(|shared| &shared.token))
        .chain(job.registries.iter().map(|registry| &registry.token))
        .chain(job.identities.values())
        .map(|secret| secret.expose().to_owned());
    let operators_key = settings.ssh_key_file.iter().flat_map(std::fs::read_to_string);
    let from_files = operators_key.chain(vault_tokens(&bench.workdir));
    CredentialSearch::new(given.chain(environment.into_values()).chain(from_files))
}
