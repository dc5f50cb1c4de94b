//! The control plane. `docs/architecture.md` is its map.
//!
//! Imports point one way: `app`, `features`, `http` or `change`, `authz`, `model`, `base`.

mod app;
mod authz;
mod base;
mod change;
mod features;
mod http;
mod model;

use app::{open_context, run_tasks};
use base::Context;
use features::{restore, users};

use crate::dispatch::Fleets;
use crate::problem::Result;

pub use app::Ports;
pub use base::{
    Bucket, Certificate, CertificateFiles, DataDir, Database, Deadlines, HOSTNAME, ORGANIZATION,
    Objects, Password, Retention, Settings, Storage, period, read_certificates,
};
pub(crate) use base::{Encryption, GitLimits, SECRETS, write_private_file};
pub(crate) use features::backups::service::About as BackupHeader;
pub use features::users::service::AdminBootstrap;
#[doc(hidden)]
pub use features::users::service::AdminBootstrap as WayIn;
pub(crate) use features::users::service::cli_config_text;

/// The control plane, with its storage open and its data directory claimed.
pub struct Server {
    context: Context,
    data_dir: DataDir,
}

impl Server {
    /// Opens and migrates the storage. Nothing is served until [`Self::serve`].
    pub async fn open(
        data_dir: DataDir,
        storage: Storage,
        settings: Settings,
        fleets: Fleets,
    ) -> Result<Self> {
        Self::open_with(data_dir, storage, None, settings, GitLimits::default(), fleets).await
    }

    pub(crate) async fn open_with(
        data_dir: DataDir,
        storage: Storage,
        encryption: Option<Encryption>,
        settings: Settings,
        git: GitLimits,
        fleets: Fleets,
    ) -> Result<Self> {
        let scratch = data_dir.fresh_scratch();
        let context =
            open_context(storage, encryption.as_ref(), settings, git, fleets, scratch).await?;
        Ok(Self { context, data_dir })
    }

    /// Gives the admin a token and writes `cli.tfrc`. Returns whether that file holds the token.
    pub async fn admit_admin(&self, bootstrap: &AdminBootstrap<'_>) -> Result<bool> {
        users::service::write_cli_config(
            &self.context.store,
            &self.data_dir.cli_config(),
            bootstrap,
        )
        .await
    }

    /// Ends the runs that were open in a backup, and checks that each current state can be read.
    pub async fn settle_restore(&self) -> Result<()> {
        restore::service::settle_restore(&self.context).await
    }

    /// Serves until `stop`, and returns a future that waits for the requests still under way.
    /// Killing the process is just as safe, since whatever was acknowledged is on disk.
    pub async fn serve(&self, ports: Ports, stop: impl Future<Output = ()>) -> impl Future {
        let connections = ports.serve(&self.context);
        tokio::select! {
            () = stop => {}
            () = run_tasks(&self.context) => {}
        }
        connections.close();
        // A CLI gives up if its held log read is cut, but sleeps and asks again if it comes back empty.
        self.context.store.notifier().close();
        async move { connections.closed().await }
    }
}
