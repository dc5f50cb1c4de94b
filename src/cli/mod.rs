//! Flags, settings and wiring; one file for each command.

mod dispatch;
pub mod launch;
mod logging;
#[cfg(feature = "server")]
mod server;
pub mod settings;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::problem::{Explain, Result};

/// Runs each Terraform or OpenTofu plan and apply in a fresh, sandboxed Nomad batch job
#[derive(Debug, Parser)]
#[command(name = "outrider", version)]
enum Cli {
    /// Start the control plane, with the dispatcher inside it
    #[cfg(feature = "server")]
    Server(Box<server::Args>),
    /// Start agents on Nomad for a control plane that cannot dispatch
    Dispatch(Box<dispatch::Args>),
}

pub fn main() -> ExitCode {
    let cli = settings::parse(Cli::command(), std::env::args_os().collect())
        .and_then(|matches| Cli::from_arg_matches(&matches))
        .unwrap_or_else(|error| error.exit());
    match execute(cli) {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            eprintln!("error: {problem}");
            ExitCode::FAILURE
        }
    }
}

fn execute(cli: Cli) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new().explain("cannot start")?;
    let result = match cli {
        #[cfg(feature = "server")]
        Cli::Server(args) => runtime.block_on(server::main(*args)),
        Cli::Dispatch(args) => runtime.block_on(dispatch::main(*args)),
    };
    runtime.shutdown_background();
    result
}
