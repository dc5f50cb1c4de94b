//! Fetches what a job starts from: its state, its files and its engine.

use std::path::{Path, PathBuf};

use tracing::Instrument;

use crate::cache::Cache;
use crate::problem::{Explain, Result};
use crate::protocol::Phase;
use crate::runner::context::Context;
use crate::runner::engine::{self, Clues, Engine, Search};
use crate::runner::node::noexec_warning;
use crate::runner::settings::Settings;
use crate::runner::snapshot::{self, Manifest};
use crate::runner::state::FetchedState;
use crate::runner::workdir::files::{blocking, own_directory};
use crate::runner::workdir::mounts::forbids_programs;
use crate::runner::workdir::{CONFIG, Scratch, Workdir};
use crate::sandbox::Layers;

pub struct Fetched {
    /// Holds the uploaded configuration, or the unpacked snapshot.
    pub workdir: Workdir,
    /// For an apply, what its plan recorded.
    pub planned: Option<Manifest>,
    pub state: FetchedState,
    /// The directory beneath which the engine's state file goes.
    pub state_parent: PathBuf,
    pub engine: Engine,
    pub clues: Clues,
    pub cache: Cache,
    /// A directory that the run cannot see.
    pub private: Scratch,
}

/// Fetches the state and the files side by side, then settles on the engine that fits them.
pub async fn run(context: Context<'_>, layers: Layers) -> Result<Fetched> {
    let work_dir = context.settings.work_dir();
    let private = blocking(move || Scratch::within(&work_dir)).await?;
    own_directory(private.path(), 0o700)?;
    let cache = open_cache(context.settings, layers)?;
    let (state, (mut workdir, search, planned)) = tokio::try_join!(
        FetchedState::fetch(context, private.path()),
        fetch_tree(context, layers, &cache, private.path())
    )?;
    let upload = workdir.real(CONFIG);
    let (engine, clues) = engine::settle(context, search, (&upload, state.file()), &cache).await?;
    let state_parent = workdir.create_state_dir(state.size())?;
    Ok(Fetched { workdir, planned, state, state_parent, engine, clues, cache, private })
}

/// Creates the work directory and fills it with the configuration or the snapshot, while the search
/// for the engine begins. For an apply, also returns the plan's manifest.
async fn fetch_tree(
    context: Context<'_>,
    layers: Layers,
    cache: &Cache,
    private: &Path,
) -> Result<(Workdir, Search, Option<Manifest>)> {
    let (Context { job, settings, .. }, source) = (context, context.source());
    let archive = private.join("download.tar.gz");
    let planned = match job.phase {
        Phase::Plan => None,
        Phase::Apply => {
            source.fetch_snapshot(&archive).await?;
            let archive = archive.clone();
            Some(blocking(move || snapshot::read_manifest(&archive)).await?)
        }
    };
    let tree = async {
        let name = planned.as_ref().map(|plan| plan.workdir_name.clone());
        let (owned_job, work_dir, log) = (job.clone(), settings.work_dir(), context.log.clone());
        let data_dir = settings.data_dir.clone();
        let create =
            move || Workdir::create(&owned_job, name, (&data_dir, &work_dir), layers, &log);
        let workdir = blocking(create).await?;
        if forbids_programs(workdir.root()) {
            let parent = workdir.root().parent().unwrap_or(workdir.root());
            context.log.line(&format!("warning: {}", noexec_warning(parent)));
        }
        match job.phase {
            Phase::Plan => {
                let span = tracing::info_span!(
                    "configuration",
                    metric = "terraform.setup_terraform_config"
                );
                source
                    .fetch_configuration(&workdir.real(CONFIG), &archive)
                    .instrument(span)
                    .await?;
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

/// Opens the node's cache, or one in `/tmp` if the run's user cannot reach that, as under root's
/// home.
fn open_cache(settings: &Settings, layers: Layers) -> Result<Cache> {
    let mut directory = settings.cache_dir.clone();
    if !directory.ancestors().find(|path| path.exists()).is_some_and(|path| layers.can_reach(path))
    {
        directory = PathBuf::from("/tmp/outrider.cache");
        own_directory(&directory, 0o755)
            .hint("set TFC_AGENT_CACHE_DIR to a directory that every user can read")?;
    }
    Cache::open(&directory, settings.cache_bytes)
}
