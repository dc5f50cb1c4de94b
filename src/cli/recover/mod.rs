//! `outrider recover`

mod dialogue;
mod imports_file;
mod on_server;

use std::path::PathBuf;

use tracing::level_filters::LevelFilter;

use self::dialogue::Dialogue;
use super::connect::ServerArgs;
use super::error::CommandError::{self, BadUsage};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The workspace whose apply was lost
    workspace: String,
    /// Let the waiting runs start, in place of canceling them
    #[arg(long)]
    keep_runs: bool,
    /// Also consider this state, such as a rescue file from the agent's node; - is standard input
    #[arg(long, value_name = "FILE")]
    state_from: Option<PathBuf>,
    #[command(flatten)]
    dialogue: Dialogue,
    #[command(flatten)]
    server: ServerArgs,
}

pub async fn main(args: Args) -> Result<(), CommandError> {
    crate::telemetry::start_log(LevelFilter::WARN, false);
    let Args { workspace, keep_runs, state_from, dialogue, server } = args;
    let api = server.connect().map_err(BadUsage)?;
    Ok(on_server::recover(&api, &workspace, state_from.as_deref(), keep_runs, &dialogue).await?)
}
