//! Replays a journal onto a state. This is a pure function.

use super::report::{Placed, Unplaced};
use crate::problem::{Problem, Result};

pub struct Replay {
    /// The recovered state. `None` if the given state already holds all that can be placed.
    pub state: Option<Vec<u8>>,
    /// How the recovered state differs from the given one.
    pub placed: Vec<Placed>,
    pub unplaced: Vec<Unplaced>,
}

/// `journal` may be cut anywhere. `state` is the newest whole state: the one that the apply began
/// with, or one that it wrote. It is `None` if there is neither. The result gets `serial`.
pub fn replay(journal: &[u8], state: Option<&[u8]>, serial: u64) -> Result<Replay> {
    let _ = (journal, state, serial);
    Err(Problem::new("replay is not written yet"))
}
