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

use std::sync::Arc;

use axum::serve::ListenerExt;
use tokio::net::TcpListener;

pub use cli_config::{HOSTNAME, ORGANIZATION};
pub use data_dir::DataDir;
pub use settings::{Deadlines, Settings};

use crate::dispatch::Fleet;
use crate::problem::{Explain, Result};
use control::Control;
use store::Store;

pub struct Server {
    control: Arc<Control>,
    data_dir: DataDir,
}

impl Server {
    pub async fn open(
        data_dir: DataDir,
        settings: Settings,
        fleet: Arc<dyn Fleet>,
    ) -> Result<Self> {
        let store = Store::open(&data_dir.database(), &data_dir.blobs()).await?;
        Ok(Self { control: Arc::new(Control::new(store, settings, fleet).await?), data_dir })
    }

    /// Makes `cli.tfrc` name `address` and hold an admin token. `reset` revokes all earlier ones.
    pub async fn write_cli_config(&self, address: &str, reset: bool) -> Result<()> {
        cli_config::ensure(&self.control.store, &self.data_dir.cli_config(), address, reset).await
    }

    /// Serves until the future is dropped. Whatever was acknowledged is on disk by then.
    pub async fn serve(self, listener: TcpListener) -> Result<()> {
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let http = axum::serve(listener, api::router(self.control.clone()));
        let control = &*self.control;
        tokio::select! {
            ended = http => ended.explain("cannot go on serving"),
            _ = async { tokio::join!(control.fleet.serve(control), control.keep_deadlines()) } => Ok(()),
        }
    }
}
