//! What the server does with drift. Handlers and other features call only this.

mod checks;
mod schedule;

pub use checks::checkable;
pub use schedule::next_check;
