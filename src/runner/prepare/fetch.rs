//! Fetches what a job starts from: its state, its files and its engine.

use std::path::Path;

use tracing::Instrument;

use crate::cache::Cache;
use crate::problem::Result;
use crate::protocol::Phase;
use crate::runner::context::Context;
use crate::runner::engine::{self, Search};
use crate::runner::snapshot::{self, Manifest};
use crate::runner::workdir::files::blocking;
use crate::runner::workdir::{CONFIG, Workdir};
use crate::sandbox::Layers;

/// The work directory with the configuration or the snapshot in it, and the search for its engine.
pub async fn fetch_tree(
    context: Context<'_>,
    layers: Layers,
    cache: &Cache,
    private: &Path,
) -> Result<(Workdir, Search, Option<Manifest>)> {
    let Context { job, home, settings, .. } = context;
    let archive = private.join("download.tar.gz");
    let planned = match job.phase {
        Phase::Plan => None,
        Phase::Apply => {
            home.fetch_snapshot(&archive).await?;
            let archive = archive.clone();
            Some(blocking(move || snapshot::read_manifest(&archive)).await?)
        }
    };
    let tree = async {
        let name = planned.as_ref().map(|plan| plan.workdir_name.clone());
        let (owned_job, work_dir, log) = (job.clone(), settings.work_dir(), context.log.clone());
        let workdir =
            blocking(move || Workdir::create(&owned_job, name, &work_dir, layers, &log)).await?;
        match job.phase {
            Phase::Plan => {
                let span = tracing::info_span!(
                    "configuration",
                    metric = "terraform.setup_terraform_config"
                );
                home.fetch_configuration(&workdir.real(CONFIG), &archive).instrument(span).await?;
                Ok(workdir)
            }
            Phase::Apply => {
                let span = tracing::info_span!("restore", metric = "terraform.restore_filesystem");
                blocking(move || snapshot::unpack(&archive, workdir.root()).map(|()| workdir))
                    .instrument(span)
                    .await
            }
        }
    };
    let build = planned.as_ref().map(|plan| &plan.engine);
    let (workdir, search) = tokio::try_join!(tree, engine::begin(context, build, cache))?;
    Ok((workdir, search, planned))
}
