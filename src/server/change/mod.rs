//! The transaction on one workspace, in which a run's events become statuses, jobs, locks and log lines.

mod events;
mod exports;
mod gate;
mod late_results;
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
pub use untracked_resources::{Survey, Workroom, inventory_of, stored_inventory};
