//! The control plane (`docs/server.md`). `api` speaks HTTP, `control` acts, `runs` decides, and
//! `store` remembers.

mod app;
mod authz;
mod base;
mod change;
mod features;
mod http;
mod model;

use std::sync::Arc;

use base::{Control, keep_running};
use features::users::service::ensure;
use features::webhooks::service::deliver;

use crate::dispatch::Fleets;
use crate::problem::Result;

pub use app::Ports;
pub(crate) use base::Encryption;
pub use base::{
    Bucket, Certificate, CertificateFiles, DataDir, Database, Deadlines, HOSTNAME, ORGANIZATION,
    Objects, Password, Retention, Settings, Storage, period, read_certificates,
};
pub use features::users::service::WayIn;

pub struct Server {
    control: Arc<Control>,
    data_dir: DataDir,
}

impl Server {
    pub async fn open(
        data_dir: DataDir,
        storage: Storage,
        settings: Settings,
        fleets: Fleets,
    ) -> Result<Self> {
        Self::open_with(data_dir, storage, None, settings, fleets).await
    }

    pub(crate) async fn open_with(
        data_dir: DataDir,
        storage: Storage,
        encryption: Option<Encryption>,
        settings: Settings,
        fleets: Fleets,
    ) -> Result<Self> {
        let store = storage.open(encryption.as_ref()).await?;
        Ok(Self { control: Arc::new(Control::new(store, settings, fleets).await?), data_dir })
    }

    /// Gives the admin a token and writes `cli.tfrc`. Returns whether that file holds the token.
    pub async fn admit_admin(&self, way_in: &WayIn<'_>) -> Result<bool> {
        ensure(&self.control.store, &self.data_dir.cli_config(), way_in).await
    }

    pub async fn settle_restore(&self) -> Result<()> {
        self.control.settle_restore().await
    }

    /// Serves until `stop`, and returns the wait for the requests that are then under way. A kill is
    /// as safe: whatever was acknowledged is on disk.
    pub async fn serve(&self, ports: Ports, stop: impl Future<Output = ()>) -> impl Future {
        let control = &*self.control;
        let connections = ports.serve(&self.control);
        let duties = async {
            tokio::join!(
                keep_running("pools", || self.control.keep_dispatching()),
                keep_running("deadlines", || control.keep_deadlines()),
                keep_running("retention", || control.keep_tidy()),
                keep_running("drift checks", || control.keep_schedule()),
                keep_running("webhooks", || deliver(&self.control)),
            )
        };
        tokio::select! {
            () = stop => {}
            _ = duties => {}
        }
        connections.close();
        // A CLI gives up if its held log read is cut, but sleeps and asks again if it comes back empty.
        control.store.notifier().close();
        async move { connections.closed().await }
    }
}
