//! A proxy between the engine and a provider. It hands the provider's results to the journal of an
//! apply (`docs/reference/journal.md`), and spares a large provider the calls whose result is already
//! known (`docs/performance.md`). It runs inside the sandbox, as run code, and serves one run only.
//!
//! The process that the engine starts becomes the provider, so signals, exit statuses and crash
//! reports are the provider's own. The relay is its child, and ends when it does.

mod answers;
mod assignment;
mod forward;
mod grpc;
mod handshake;
mod mentions;
mod notes;
mod recording;
mod schema;
mod tls;

use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use rustix::process::{getppid, getsid};

use self::assignment::Setup;
use self::handshake::Handshake;
use self::tls::Identity;
use crate::problem::Result;

pub use self::assignment::Assignment;

/// The first argument that makes this binary start the provider that follows it, behind a relay.
pub const ARGUMENT: &str = "__relay";
/// Given in place of a provider, this only checks that the binary runs and has a relay.
pub const PROBE: &str = "--probe";
/// The variables in the engine's environment that hold this binary's path, and the [`Assignment`]
/// as JSON.
pub const PROGRAM_VARIABLE: &str = "OUTRIDER_RELAY_PROGRAM";
pub const ASSIGNMENT_VARIABLE: &str = "OUTRIDER_RELAY_ASSIGNMENT";

/// The passing note in which relays list the types that they have left out of a schema, one a line.
pub const OMITTED_TYPES: &str = "omitted";

/// The variable with the one client certificate that a provider accepts.
const CLIENT_CERTIFICATE: &str = "PLUGIN_CLIENT_CERT";

/// `arguments` follow [`ARGUMENT`]: a provider and its arguments, or nothing to run the relay
/// itself.
pub fn main(arguments: &[OsString]) -> ExitCode {
    let outcome = match arguments {
        [probe] if probe == PROBE => Ok(()),
        [provider, arguments @ ..] => become_provider(Path::new(provider), arguments),
        [] => relay(),
    };
    let Err(problem) = outcome else { return ExitCode::SUCCESS };
    // Print to standard output: the engine shows the user a line that it gets in place of a
    // handshake.
    let _ = writeln!(io::stdout(), "the provider's relay failed: {}", problem.message());
    ExitCode::FAILURE
}

fn become_provider(provider: &Path, arguments: &[OsString]) -> Result<()> {
    let mut command = Command::new(provider);
    command.args(arguments).env_remove(PROGRAM_VARIABLE).env_remove(ASSIGNMENT_VARIABLE);
    // If the relay cannot start, the provider runs without it. The agent warns if a journal suffers.
    if let Some(setup) = setup(provider)
        && let Ok(relay) = start_relay(&setup)
    {
        let tuning = setup.assignment.tuning.iter();
        command.envs(tuning.filter(|(name, _)| std::env::var_os(name).is_none()));
        command.stdout(relay).env(CLIENT_CERTIFICATE, setup.identity.certificate);
    }
    Err(command.exec().into())
}

fn setup(provider: &Path) -> Option<Setup> {
    let variable = |name| std::env::var(name).ok();
    let assignment: Assignment = serde_json::from_str(&variable(ASSIGNMENT_VARIABLE)?).ok()?;
    // An engine that a provisioner starts inherits the assignment, but has other files and state.
    // The step's own engine works in the root module, and leads the session unless it is wrapped.
    if std::env::current_dir().ok()? != assignment.module_dir.canonicalize().ok()? {
        return None;
    }
    let takes_shortcuts =
        getppid() == getsid(None).ok() && assignment.shortcuts_for.contains(provider.parent()?);
    let has_work = takes_shortcuts || assignment.journal.is_some();
    let speaks_plain_grpc = variable("PLUGIN_MULTIPLEX_GRPC").is_none();
    if !has_work || !speaks_plain_grpc {
        return None;
    }
    Some(Setup {
        assignment,
        provider: provider.to_owned(),
        takes_shortcuts,
        engine_certificate: variable(CLIENT_CERTIFICATE)?,
        identity: Identity::new().ok()?,
    })
}

/// Starts the relay's process, and returns the pipe to its standard input.
fn start_relay(setup: &Setup) -> Result<io::PipeWriter> {
    let (output, mut input) = io::pipe()?;
    Command::new(std::env::var(PROGRAM_VARIABLE)?).arg(ARGUMENT).stdin(output).spawn()?;
    input.write_all((serde_json::to_string(setup)? + "\n").as_bytes())?;
    Ok(input)
}

fn relay() -> Result<()> {
    let mut lines = io::stdin().lock().lines();
    let setup: Setup = serde_json::from_str(&lines.next().transpose()?.unwrap_or_default())?;
    let Some(line) = lines.next().transpose()? else { return Ok(()) };
    drop(lines);
    let Some(handshake) = Handshake::parse(&line) else {
        return Ok(writeln!(io::stdout(), "{line}")?);
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let provider_ended = runtime.spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink()));
    let served = runtime.block_on(forward::serve(setup, handshake, provider_ended));
    runtime.shutdown_background();
    served
}
