//! Resources that an apply may have created, going by its logs and journal, and that its state lacks.

mod log;
mod reading;
mod report;
mod survey;

pub use reading::{inventory_of, read_state, replay_journal, stored_inventory};
pub use survey::Survey;
