//! What the server does with drift. Handlers and other features call only this.

mod checks;
mod schedule;

pub use checks::{DriftObserver, check_drift, mend_drift};
pub use schedule::schedule_checks;
