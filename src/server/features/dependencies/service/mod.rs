//! What the server does with dependencies. Handlers and other features call only this.

mod merges;
mod observer;
mod overview;
mod plans;
mod readiness;
mod schedule;
mod triggers;
mod units;

pub use merges::{add_run_in_order, in_order};
pub use observer::DependencyObserver;
pub use overview::{Overview, overview};
pub use schedule::keep_order;
pub use triggers::{
    Direction, NamedTrigger, create_trigger, delete_trigger, get_trigger, list_triggers,
};
pub use units::units_for;
