//! Resources that an apply may have created, going by its logs and journal, and that its state lacks.

mod log;
mod reading;
mod report;
mod survey;
mod workroom;

pub use reading::{inventory_of, stored_inventory};
pub use survey::Survey;
pub use workroom::Workroom;
