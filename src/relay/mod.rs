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
pub use self::notes::OMITTED_TYPES;

/// The first argument that makes this binary start the provider that follows it, behind a relay.
pub const ARGUMENT: &str = "__relay";
/// Given in place of a provider, this only checks that the binary runs and has a relay.
pub const PROBE: &str = "--probe";
/// The variables in the engine's environment that hold this binary's path, and the [`Assignment`]
/// as JSON.
pub const PROGRAM_VARIABLE: &str = "OUTRIDER_RELAY_PROGRAM";
pub const ASSIGNMENT_VARIABLE: &str = "OUTRIDER_RELAY_ASSIGNMENT";

/// A launcher is a shell script, and a shell drops variables with names such as `a-b`. So each of
/// those also travels as `NAME=VALUE`, in a variable whose name begins with this.
pub const CARRIER_PREFIX: &str = "OUTRIDER_RELAY_CARRIES_";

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
    unpack_carriers(&mut command);
    if let Some(assignment) = assignment() {
        let tuning = assignment.tuning.iter();
        command.envs(tuning.filter(|(name, _)| std::env::var_os(name).is_none()));
        // If the relay cannot start, the provider runs without it. The agent warns if a journal
        // suffers.
        if let Some(setup) = setup(assignment, provider)
            && let Ok(relay) = start_relay(&setup)
        {
            command.stdout(relay).env(CLIENT_CERTIFICATE, setup.identity.certificate);
        }
    }
    Err(command.exec().into())
}

fn unpack_carriers(command: &mut Command) {
    for (carrier, text) in std::env::vars_os() {
        if carrier.as_encoded_bytes().starts_with(CARRIER_PREFIX.as_bytes()) {
            command.env_remove(carrier).envs(text.to_str().and_then(|text| text.split_once('=')));
        }
    }
}

/// `None` under an engine that a provisioner starts. That inherits the assignment, but has other
/// files and state. The step's own engine works in the root module.
fn assignment() -> Option<Assignment> {
    let text = std::env::var(ASSIGNMENT_VARIABLE).ok()?;
    let assignment: Assignment = serde_json::from_str(&text).ok()?;
    let directory = assignment.module_dir.canonicalize().ok()?;
    (std::env::current_dir().ok()? == directory).then_some(assignment)
}

fn setup(assignment: Assignment, provider: &Path) -> Option<Setup> {
    let variable = |name| std::env::var(name).ok();
    // The step's own engine leads the session, unless it is wrapped.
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
