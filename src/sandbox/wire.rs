//! What the agent and its supervisor say to each other, as one JSON document per line. One byte
//! comes first, with the descriptor for a broker if there is to be one.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Policy;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Always first. Answered by `Ready` or `Failed`.
    SetUp(Policy),
    /// Confine the supervisor itself, to learn whether that works. Answered by `Ready` or `Failed`.
    Rehearse,
    /// Answered by `Ended`, once no process of the step is left, or by `Failed`.
    Start(Step),
    Interrupt,
    Kill,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Ready,
    Failed(String),
    Ended(Exit),
}

/// One program to run. Paths are as the run sees them.
#[derive(Serialize, Deserialize)]
pub struct Step {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub directory: PathBuf,
    /// Keep standard output apart from the log.
    pub capture: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
        }
    }
}

pub fn encode(message: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
