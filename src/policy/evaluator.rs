//! The process that parses and runs one set's Rego, within a limit of memory.
//!
//! It reads one [`Task`], and writes one line for each [`Answer`]: first whether the set loads, then
//! what each query gives.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit};
use serde::{Deserialize, Serialize};

use super::rego::Program;
use crate::problem::{Explain, Result};
use crate::protocol::PolicyFiles;
use crate::sandbox::shield_this_process;

/// The first argument that makes this binary an evaluator.
pub(crate) const ARGUMENT: &str = "__evaluate";

const MAX_MESSAGES: usize = 50;

/// A longer message is dropped and not cut, since the masker would not know half of a secret.
const MAX_MESSAGE_BYTES: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Task {
    pub files: PolicyFiles,
    pub queries: Vec<String>,
    /// The file of the JSON plan, and `input.run`. Without them the set is only checked.
    pub input: Option<(PathBuf, serde_json::Value)>,
    pub memory_bytes: u64,
}

/// A query's first messages and how many it has in all, or an error.
pub(super) type Answer = Result<(Vec<String>, usize), String>;

pub(crate) fn main() -> ExitCode {
    let tell = |answer: Answer| writeln!(io::stdout(), "{}", serde_json::json!(answer));
    let told = match load() {
        Ok((mut program, queries)) => tell(Ok(Default::default())).and_then(|()| {
            queries.iter().try_for_each(|query| tell(answer(program.messages(query))))
        }),
        Err(problem) => tell(Err(problem.to_string())),
    };
    if told.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Returns the program, and the queries to answer.
fn load() -> Result<(Program, Vec<String>)> {
    shield_this_process()?;
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // If the task's memory runs out first, the kernel should end this process and not its parent.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let mut task = Vec::new();
    io::stdin().read_to_end(&mut task)?;
    let Task { files, queries, input, memory_bytes } = serde_json::from_slice(&task)?;
    limit(Resource::Data, memory_bytes)?;
    limit(Resource::Core, 0)?;
    let input = match input {
        Some((plan, run)) => Some((fs_err::read_to_string(plan)?, run)),
        None => None,
    };
    // No built-in opens a file or a socket, and from here on nothing else can.
    limit(Resource::Nofile, 0)?;

    let mut program = Program::load(&files, &queries)?;
    let Some((plan, run)) = input else { return Ok((program, Vec::new())) };
    program.set_input(&plan, run)?;
    Ok((program, queries))
}

fn limit(resource: Resource, most: u64) -> Result<()> {
    let most = Some(rustix::process::getrlimit(resource).maximum.map_or(most, |it| it.min(most)));
    setrlimit(resource, Rlimit { current: most, maximum: most })
        .explain("cannot limit the evaluator")
}

fn answer(messages: Result<Vec<String>>) -> Answer {
    let within_limit = |text: String| match text.len() {
        ..=MAX_MESSAGE_BYTES => text,
        length => format!("(a message of {length} bytes, which is too long to show)"),
    };
    let messages = messages.map_err(|problem| within_limit(problem.to_string()))?;
    let count = messages.len();
    Ok((messages.into_iter().take(MAX_MESSAGES).map(within_limit).collect(), count))
}
