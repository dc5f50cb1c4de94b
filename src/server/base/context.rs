//! What every part of the server is given.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::http::Extensions;

use super::settings::Settings;
use super::signing::Signer;
use super::store::Store;
use super::tasks::Tasks;
use crate::dispatch::Fleets;

/// The server's shared services, cheap to clone. All that must outlive the process is in `store`.
#[derive(Clone)]
pub struct Context {
    pub store: Store,
    pub signer: Arc<Signer>,
    pub settings: Arc<Settings>,
    pub fleets: Arc<Fleets>,
    pub tasks: Tasks,
    /// A folder for large files that no later start needs.
    pub scratch: PathBuf,
    pub parts: Arc<Extensions>,
}

impl Context {
    /// Returns a shared value of a higher layer, such as a feature's cache. `app::parts` makes one
    /// of each type.
    pub fn part<T: Send + Sync + 'static>(&self) -> &T {
        self.parts.get::<Arc<T>>().expect("`app::parts` makes every part")
    }

    /// Makes a folder for large files, which goes when it is dropped.
    pub fn scratch_folder(&self) -> std::io::Result<tempfile::TempDir> {
        fs_err::create_dir_all(&self.scratch)?;
        tempfile::tempdir_in(&self.scratch)
    }

    /// How long each of a run's jobs may take, given the timeout of its workspace.
    pub fn job_timeout(&self, of_workspace: Option<Duration>) -> Duration {
        of_workspace.unwrap_or(self.settings.deadlines.job_timeout)
    }
}
