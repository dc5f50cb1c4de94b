//! The journal of an apply: one small record for each thing that a provider has finished.
//!
//! The agent writes it (`runner/journal`). Recovery replays it onto the newest whole state.

mod replay;
mod report;

pub use replay::{Replay, replay};
pub use report::{Operation, Placed, Unplaced};

/// The largest journal, and the most that is sent in one request.
pub const MAX_JOURNAL_BYTES: u64 = 1 << 30;
pub const MAX_JOURNAL_CHUNK_BYTES: usize = 1 << 20;
