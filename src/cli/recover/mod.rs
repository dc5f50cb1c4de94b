//! `outrider recover`

mod dialogue;
mod imports_file;
mod in_folder;
mod on_server;

use std::path::PathBuf;

use tracing::level_filters::LevelFilter;

use self::dialogue::Dialogue;
use super::connect::ServerArgs;
use super::error::CommandError::{self, BadUsage};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The workspace whose apply was lost
    #[arg(required_unless_present = "state")]
    workspace: Option<String>,
    /// Recover this state file of `outrider run --apply`, in place of a workspace
    #[arg(long, value_name = "FILE", conflicts_with_all = ["workspace", "keep_runs", "ignore_running_agent", "state_from", "token_file"])]
    state: Option<PathBuf>,
    /// Let the waiting runs start, in place of canceling them
    #[arg(long)]
    keep_runs: bool,
    /// Accept even if the lost agent is still reported as running
    #[arg(long)]
    ignore_running_agent: bool,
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
    let Args { workspace, state, keep_runs, ignore_running_agent, state_from, dialogue, server } =
        args;
    if let Some(state) = state {
        return Ok(in_folder::recover(&state, &dialogue).await?);
    }
    let (api, workspace) = (server.connect().map_err(BadUsage)?, workspace.unwrap_or_default());
    let choices = on_server::Choices { keep_runs, ignore_running_agent };
    Ok(on_server::recover(&api, &workspace, state_from.as_deref(), choices, &dialogue).await?)
}
