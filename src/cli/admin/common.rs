//! The flags that every administration command takes.

use super::output::Output;
use crate::cli::connect::ServerArgs;
use crate::cli::error::CommandError::{self, BadUsage};
use crate::client::Api;
use crate::problem::Result;

#[derive(Debug, clap::Args)]
pub struct Common {
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    server: ServerArgs,
}

impl Common {
    pub async fn run<V>(
        self,
        verb: V,
        command: impl AsyncFnOnce(&Api, V) -> Result<Output>,
    ) -> Result<(), CommandError> {
        let api = self.server.connect().map_err(BadUsage)?;
        Ok(command(&api, verb).await?.print(self.json)?)
    }
}
