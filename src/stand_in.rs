//! What Terragrunt is given in place of the engine. It runs in the sandbox, passes each command to
//! the agent, and prints the answer. So Terragrunt never starts the engine, and never sees a state.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};

use crate::problem::{Explain, Result};

/// This binary is the stand-in when it is started through a link of this name.
pub(crate) const NAME: &str = "outrider-stand-in";
pub(crate) const SOCKET_VARIABLE: &str = "OUTRIDER_STAND_IN_SOCKET";

/// Terragrunt passes null inputs in this file, and deletes it as soon as the command has ended.
const NULL_INPUTS: &str = ".terragrunt-null-vars.auto.tfvars.json";
const KEPT_NULL_INPUTS: &str = ".null-inputs.auto.tfvars.json";

/// A command as Terragrunt has given it. Run code can write it, so it is only a request.
#[derive(Serialize, Deserialize)]
pub(crate) struct Call {
    pub directory: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
}

/// What to print, or else why the command fails.
pub(crate) type Answer = Result<String, String>;

pub(crate) fn main(arguments: &[OsString]) -> ExitCode {
    match ask(arguments).unwrap_or_else(|problem| Err(problem.to_string())) {
        Ok(text) if io::stdout().write_all(text.as_bytes()).is_ok() => ExitCode::SUCCESS,
        Ok(_) => ExitCode::FAILURE,
        Err(reason) => {
            let _ = writeln!(io::stderr(), "{reason}");
            ExitCode::FAILURE
        }
    }
}

fn ask(arguments: &[OsString]) -> Result<Answer> {
    let text = |word: &OsString| word.to_string_lossy().into_owned();
    let call = Call {
        directory: std::env::current_dir()?,
        args: arguments.iter().map(text).collect(),
        env: std::env::vars_os().map(|(name, value)| (text(&name), text(&value))).collect(),
    };
    if call.directory.join(NULL_INPUTS).exists() {
        fs_err::copy(NULL_INPUTS, KEPT_NULL_INPUTS)?;
    }
    let socket = std::env::var_os(SOCKET_VARIABLE).unwrap_or_default();
    let mut agent = UnixStream::connect(socket).explain("cannot reach the agent")?;
    agent.write_all(&serde_json::to_vec(&call)?)?;
    agent.shutdown(Shutdown::Write)?;
    Ok(serde_json::from_reader(BufReader::new(agent))?)
}
