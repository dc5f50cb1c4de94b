//! The journal of an apply: one small record for each thing that a provider has finished.
//!
//! The agent writes it (`runner/journal`). Recovery replays it onto the newest whole state.
//! `docs/reference/journal.md` explains both.

mod address;
mod contents;
mod matching;
mod new_object;
mod object;
pub mod record;
mod replay;
mod report;
mod state_file;
#[cfg(test)]
mod tests;
mod unplaced;
mod value;

pub use address::Address;
pub use new_object::{can_be_built_from_plan, is_built_in};
pub use object::Object;
pub use replay::{Replay, replay};
pub use report::{Operation, Placed, Unplaced};
pub use value::Decoded;

/// The largest journal, and the most that is sent in one request.
pub const MAX_JOURNAL_BYTES: u64 = 1 << 30;
pub const MAX_JOURNAL_CHUNK_BYTES: usize = 1 << 20;
