//! Stores the plan's work directory for the apply.

use crate::problem::Result;
use crate::runner::job_source::Artifact;
use crate::runner::snapshot::{self, LeftBehind, Needles};
use crate::runner::workbench::Prepared;
use crate::runner::workdir::files::blocking;

#[tracing::instrument(skip_all, fields(metric = "terraform.persist_filesystem"))]
pub async fn store_snapshot(job: &Prepared<'_>) -> Result<()> {
    let context = job.session.context;
    let store = async {
        if context.home.wants(Artifact::Snapshot) {
            job.stopwatch.begin("saving");
            let file = job.private.path().join("snapshot.tar.gz");
            let (root, manifest, to) =
                (job.workdir.root().to_owned(), job.manifest.clone(), file.clone());
            let needles = Needles::of(job);
            let pack = move || {
                let left = LeftBehind::find(&root, &manifest.module_dir, &needles);
                snapshot::pack(&root, &manifest, &left, &to).map(|()| left)
            };
            blocking(pack).await?.report(&job.workdir, context.log);
            context.home.store(Artifact::Snapshot, &file).await?;
        }
        Ok(())
    };
    context.stop.unless_requested(store).await
}
