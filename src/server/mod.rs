//! The control plane (`docs/server.md`). `api` speaks HTTP, `control` acts, `runs` decides, and
//! `store` remembers.

mod api;
mod cli_config;
mod control;
mod data_dir;
mod failure;
mod notifier;
mod runs;
mod settings;
mod signing;
mod store;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use cli_config::{HOSTNAME, ORGANIZATION};
pub use data_dir::DataDir;
pub use settings::{Deadlines, Settings, period};
pub use store::{Bucket, Database, Objects, Password, Storage};
pub use tls::read_certificates;

use crate::dispatch::Fleet;
use crate::problem::{Explain, Result};
use control::Control;

/// How long requests that are under way may delay a stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Server {
    control: Arc<Control>,
    data_dir: DataDir,
}

impl Server {
    pub async fn open(
        data_dir: DataDir,
        storage: Storage,
        settings: Settings,
        fleet: Arc<dyn Fleet>,
    ) -> Result<Self> {
        let store = storage.open().await?;
        Ok(Self { control: Arc::new(Control::new(store, settings, fleet).await?), data_dir })
    }

    /// Makes `cli.tfrc` name `address` and hold an admin token. `reset` revokes all earlier ones.
    pub async fn write_cli_config(&self, address: &str, reset: bool) -> Result<()> {
        cli_config::ensure(&self.control.store, &self.data_dir.cli_config(), address, reset).await
    }

    /// Serves until `stop`. A kill is as safe: whatever was acknowledged is on disk.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) -> Result<()> {
        let control = &*self.control;
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let stopping = CancellationToken::new();
        let http = axum::serve(listener, api::router(self.control.clone()))
            .with_graceful_shutdown(stopping.clone().cancelled_owned());
        let http = tokio::spawn(http.into_future());
        tokio::select! {
            () = stop => {}
            _ = async { tokio::join!(control.fleet.serve(control), control.keep_deadlines()) } => {}
        }
        // A CLI gives up if its held log read is cut, but sleeps and asks again if it comes back empty.
        stopping.cancel();
        control.store.notifier().close();
        match tokio::time::timeout(DRAIN_TIMEOUT, http).await {
            Ok(served) => served?.explain("cannot serve"),
            Err(_) => Ok(()),
        }
    }
}
