//! Carries the state to the engine and back.

pub mod backend;
mod content;
mod copy;
mod fetch;
mod follow;
mod store;

pub use backend::Backend;
pub use content::{count_objects, is_outdated};
pub use copy::{rescue, rescue_directories};
pub use fetch::{FetchedState, LiveState, new_lineage};
pub use follow::{Follower, LastState};
pub use store::{rescue_location, store_checkpoints, store_final};

pub use crate::protocol::MAX_STATE_BYTES;
