//! A local folder as the job's [`JobSource`].

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;

use super::journal_file::{JournalFile, JournalPaths, Origin};
use super::state_file::StateFile;
use super::{LocalRun, placement, recovery};
use crate::archive;
use crate::logs::Sink;
use crate::policy::Findings;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{RunId, Secret};
use crate::runner::{
    Artifact, JobSource, Scratch, Settings, StateCopy, StateSource, StateStoreError, StateVersion,
    blocking,
};

const CHECKPOINT_DELAY: Duration = Duration::from_millis(400);

pub struct Folder {
    directory: PathBuf,
    /// Paths inside `directory` that are Outrider's own, and not part of the configuration.
    left_out: Vec<PathBuf>,
    state: Arc<StateFile>,
    journal: OnceLock<JournalFile>,
    pub findings: OnceLock<Findings>,
    state_was_named: bool,
    follows_local_backend: bool,
    /// Holds the snapshot between the two jobs, if there is a second.
    between_jobs: Option<Scratch>,
}

impl Folder {
    pub fn open(run: &LocalRun, settings: &Settings) -> Result<Self> {
        let directory = fs_err::canonicalize(&run.directory)?;
        let state_path = match &run.state {
            Some(named) => named.clone(),
            None => placement::state_file(run, settings)?,
        };
        // Create the directory of a workspace's first state, as the engine does.
        if let Some(parent) = state_path.parent().filter(|_| run.apply && run.state.is_none()) {
            fs_err::create_dir_all(parent)?;
        }
        // Only an existing file counts as named, so that a mistyped path does not pass for empty
        // state.
        let state_was_named = run.state.as_ref().is_some_and(|file| file.exists());
        let state = Arc::new(StateFile::open(&state_path, run.apply)?);
        recovery::check_for_journal(&state, run.apply)?;
        let journal = JournalPaths::beside(&state_path);
        let ours = [
            &state_path,
            &state.backup_path(),
            &state.lock_info_path(),
            &journal.journal,
            &journal.origin,
            &settings.data_dir,
            &settings.cache_dir,
        ];
        let inside = |path: &PathBuf| {
            Some(path.canonicalize().ok()?.strip_prefix(&directory).ok()?.to_owned())
        };
        Ok(Self {
            left_out: ours.into_iter().filter_map(inside).collect(),
            directory,
            state,
            journal: OnceLock::new(),
            findings: OnceLock::new(),
            state_was_named,
            follows_local_backend: run.state.is_none(),
            between_jobs: run.apply.then(|| Scratch::within(&settings.work_dir())).transpose()?,
        })
    }

    /// Creates the journal of the apply that is about to start. The apply also runs without one.
    pub fn begin_journal(&self, run: &RunId, settings: &Settings) {
        let origin = Origin { run: run.clone(), rescue_dir: settings.rescue_dir.clone() };
        match JournalFile::create(JournalPaths::beside(self.state.path()), &origin) {
            Ok(journal) => drop(self.journal.set(journal)),
            Err(problem) => tracing::warn!("this apply keeps no journal: {}", problem.message()),
        }
    }

    fn snapshot(&self) -> Result<PathBuf> {
        let scratch = self
            .between_jobs
            .as_ref()
            .ok_or_else(|| Problem::new("a plan alone keeps no snapshot"))?;
        Ok(scratch.path().join("snapshot.tar.gz"))
    }
}

#[async_trait]
impl JobSource for Folder {
    async fn fetch_configuration(&self, into: &Path, _download: &Path) -> Result<()> {
        let (from, into, left_out) =
            (self.directory.clone(), into.to_owned(), self.left_out.clone());
        blocking(move || {
            archive::copy_upload(&from, &into, &|path| left_out.iter().any(|ours| ours == path))
        })
        .await
    }

    async fn fetch_snapshot(&self, to: &Path) -> Result<()> {
        Ok(fs_err::rename(self.snapshot()?, to)?)
    }

    async fn fetch_state(&self, to: &Path) -> Result<bool> {
        let (state, to) = (self.state.clone(), to.to_owned());
        blocking(move || state.copy_to(&to))
            .await
            .explain(format_args!("cannot read `{}`", self.state.path().display()))
    }

    fn state_for_backend(&self, backend: &str, _has_state: bool) -> Result<StateSource> {
        if backend == "local" && self.follows_local_backend {
            return Ok(StateSource::Fetched);
        }
        let named = format!(
            "the configuration keeps its state in a `{backend}` backend, which a local run does not use"
        );
        let advice = "save a copy with `terraform state pull > FILE`, and pass --state FILE";
        if self.state_was_named {
            Ok(StateSource::Fetched)
        } else if self.between_jobs.is_none() {
            Ok(StateSource::Empty(format!(
                "note: {named}, so this plan starts from empty state\nhint: {advice}\n"
            )))
        } else {
            Err(Problem::new(format!("{named}, so --apply would build everything again")).hint(
                format!("{advice}; afterwards send it back with `terraform state push FILE`"),
            ))
        }
    }

    fn wants(&self, artifact: Artifact) -> bool {
        artifact == Artifact::Snapshot && self.between_jobs.is_some()
    }

    async fn store(&self, artifact: Artifact, file: &Path) -> Result<()> {
        if artifact == Artifact::Findings {
            let _ = self.findings.set(serde_json::from_slice(&fs_err::read(file)?)?);
            return Ok(());
        }
        Ok(fs_err::rename(file, self.snapshot()?)?)
    }

    async fn store_state(
        &self,
        copy: &StateCopy,
        _version: StateVersion,
    ) -> Result<(), StateStoreError> {
        let (state, copy) = (self.state.clone(), copy.clone());
        let stored = blocking(move || state.replace(&copy)).await;
        stored
            .explain(format_args!("cannot write `{}`", self.state.path().display()))
            .map_err(StateStoreError::Failed)
    }

    fn checkpoint_delay(&self) -> Duration {
        CHECKPOINT_DELAY
    }

    fn rescue_advice(&self, file: &Path) -> String {
        format!(
            "before the next run, copy `{}` over `{}`",
            file.display(),
            self.state.path().display()
        )
    }

    fn journal(&self) -> Option<&dyn Sink> {
        Some(self.journal.get()?)
    }

    async fn discard_journal(&self) {
        self.journal.get().inspect(|journal| journal.discard());
    }

    fn recovery_advice(&self) -> Option<String> {
        self.journal.get().map(|_| recovery::advice(self.state.path()))
    }

    fn registry_login(&self) -> Option<(String, Secret)> {
        None
    }
}
