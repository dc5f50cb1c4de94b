//! Flags, settings and wiring; one file for each command.

mod admin;
mod agent;
#[cfg(feature = "server")]
mod check;
mod connect;
#[cfg(feature = "server")]
mod database_url;
mod dispatch;
#[cfg(feature = "server")]
mod endpoint;
mod error;
mod inherited_flags;
mod input;
pub mod launch;
mod logging;
#[cfg(feature = "server")]
mod migrate;
mod network;
mod nomad;
mod plan_args;
mod recover;
mod registries;
mod repeat;
mod run;
mod runner_args;
#[cfg(feature = "server")]
mod server;
pub mod settings;
#[cfg(feature = "server")]
mod setup;
mod signals;
#[cfg(feature = "server")]
mod site;
#[cfg(feature = "server")]
mod storage;
mod submit;
#[cfg(feature = "server")]
mod unused_settings;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};

use self::error::CommandError::{self, BadUsage};
use self::error::print_error;
use crate::problem::{Explain, Result};
use crate::sandbox::{SUPERVISOR_ARGUMENT, supervise};
use crate::{policy, relay, stand_in};

/// Runs each Terraform or OpenTofu plan and apply in a fresh, sandboxed Nomad batch job
#[derive(Debug, Parser)]
#[command(name = "outrider", version = env!("OUTRIDER_BUILD"))]
enum Cli {
    /// Plan, and optionally apply, a local folder through the agent's own pipeline
    Run(Box<run::Args>),
    /// Upload a folder to the server, run it there and follow its log
    Submit(Box<submit::Args>),
    /// Complete the state after a lost apply, and unlock the workspace
    Recover(Box<recover::Args>),
    #[command(flatten)]
    Agent(AgentCommand),
    /// Start the control plane, with the dispatcher inside it
    #[cfg(feature = "server")]
    Server(Box<server::Args>),
    /// Examine a server or the site on Nomad, run a canary in each pool, and list what is wrong
    #[cfg(feature = "server")]
    Check(Box<check::Args>),
    /// Install Outrider on Nomad, or bring it in line with a site file
    #[cfg(feature = "server")]
    Install(Box<site::install::Args>),
    /// Move the site on Nomad to a new release
    #[cfg(feature = "server")]
    Upgrade(Box<site::install::UpgradeArgs>),
    /// Show or change the site on Nomad: its settings, secrets, pools, certificate and storage
    #[cfg(feature = "server")]
    Site(Box<site::manage::Args>),
    /// Save all of a running server's data in one file
    #[cfg(feature = "server")]
    Backup(Box<site::backup::BackupArgs>),
    /// Replace all of a running server's data with a backup's
    #[cfg(feature = "server")]
    Restore(Box<site::backup::RestoreArgs>),
    /// Move here from Terraform Enterprise, another server, a backend or a state file
    #[cfg(feature = "server")]
    Migrate(Box<migrate::Args>),
    /// Start agents on Nomad for a control plane that cannot dispatch
    Dispatch(Box<dispatch::Args>),
    #[command(flatten)]
    Admin(Box<admin::Noun>),
    /// Print a script that completes commands and flags in a shell
    Completions { shell: clap_complete::Shell },
}

/// A parser of its own, so that an agent need not hold the flags of every other command in memory.
#[derive(Debug, Parser)]
#[command(name = "outrider")]
enum AgentCommand {
    /// Claim one job from the control plane, run it and exit
    Agent(Box<agent::Args>),
}

pub fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().collect();
    if args.get(1).is_some_and(|first| first == SUPERVISOR_ARGUMENT) {
        return supervise();
    }
    if args.get(1).is_some_and(|first| first == relay::ARGUMENT) {
        return relay::main(&args[2..]);
    }
    if args.first().is_some_and(|program| std::path::Path::new(program).ends_with(stand_in::NAME)) {
        return stand_in::main(&args[1..]);
    }
    if args.get(1).is_some_and(|first| first == policy::ARGUMENT) {
        return policy::main();
    }
    let (problem, status) = match execute(with_agent_defaults(args)) {
        Ok(status) => return status,
        Err(CommandError::AlreadyReported) => return ExitCode::FAILURE,
        Err(CommandError::Failed(problem)) => (problem, ExitCode::FAILURE),
        Err(BadUsage(problem)) => (problem, ExitCode::from(2)),
    };
    print_error(&problem);
    status
}

/// Inserts the `agent` command when the binary is called as `tfc-agent` would be: with that
/// program's variables or flags, and no command.
fn with_agent_defaults(mut args: Vec<OsString>) -> Vec<OsString> {
    let is_agent = match args.get(1).and_then(|first| first.to_str()) {
        Some("-v" | "-version") => return vec![args.swap_remove(0), "--version".into()],
        Some("-V" | "--version" | "-h" | "--help") => false,
        Some(first) => first.starts_with('-'),
        None => {
            args.len() == 1
                && ["TFC_ADDRESS", "TFC_AGENT_TOKEN"]
                    .into_iter()
                    .any(|name| settings::setting(name).is_some())
        }
    };
    if is_agent {
        args.insert(1, "agent".into());
    }
    if args.get(1).is_some_and(|command| command == "agent") {
        agent::with_long_flags(args.into_iter())
    } else {
        args
    }
}

fn execute(args: Vec<OsString>) -> Result<ExitCode, CommandError> {
    let command = if args.get(1).is_some_and(|command| command == "agent") {
        AgentCommand::command()
    } else {
        Cli::command()
    };
    let matches = settings::parse(command, args.clone()).unwrap_or_else(|error| error.exit());
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if matches!(cli, Cli::Agent(_)) {
        agent::hide_token(&args)?;
    }
    if matches!(cli, Cli::Agent(_) | Cli::Run(_)) {
        // A process that runs one job needs only one worker thread, however many cores its node
        // has.
        builder.worker_threads(1);
    }
    let runtime = builder.enable_all().build().explain("cannot start")?;
    let status = runtime
        .block_on(dispatch_command(cli, matches.subcommand().map_or(&matches, |(_, own)| own)));
    runtime.shutdown_background();
    status
}

async fn dispatch_command(cli: Cli, matches: &ArgMatches) -> Result<ExitCode, CommandError> {
    match cli {
        Cli::Run(args) => return run::main(*args, matches).await,
        Cli::Submit(args) => return submit::main(*args, matches).await,
        Cli::Recover(args) => recover::main(*args).await?,
        Cli::Admin(noun) => admin::main(*noun).await?,
        Cli::Agent(AgentCommand::Agent(args)) => agent::main(*args).await?,
        #[cfg(feature = "server")]
        Cli::Server(args) => server::main(*args, matches).await?,
        #[cfg(feature = "server")]
        Cli::Check(args) => check::main(*args, matches).await?,
        #[cfg(feature = "server")]
        Cli::Install(args) => site::install::install(*args).await?,
        #[cfg(feature = "server")]
        Cli::Upgrade(args) => site::install::upgrade(*args).await?,
        #[cfg(feature = "server")]
        Cli::Site(args) => site::manage::main(*args).await?,
        #[cfg(feature = "server")]
        Cli::Backup(args) => site::backup::back_up(*args).await?,
        #[cfg(feature = "server")]
        Cli::Restore(args) => site::backup::restore(*args).await?,
        #[cfg(feature = "server")]
        Cli::Migrate(args) => migrate::main(*args).await?,
        Cli::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "outrider", &mut script);
            admin::unless_reader_left(std::io::stdout().write_all(&script))?;
        }
        Cli::Dispatch(args) => dispatch::main(*args).await?,
    }
    Ok(ExitCode::SUCCESS)
}
