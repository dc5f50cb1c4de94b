//! The transaction on one workspace, in which a run's events become statuses, jobs, locks and log lines.

mod events;
mod exports;
mod locks;
mod log;
mod lost_apply;
mod observer;
mod transaction;
mod untracked_resources;
mod waiting;

pub use events::STALE;
pub use log::Piece;
pub use observer::{Observer, Observers};
pub use transaction::Change;
pub use untracked_resources::{Survey, inventory_of, read_state, replay_journal, stored_inventory};
