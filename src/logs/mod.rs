//! A run's log: masked, spooled, and shipped without ever holding the engine up.

mod dictionary;
mod forms;
mod layout;
mod masker;
mod parts;
mod plan_lines;
mod seams;
mod shipper;
mod spool;
mod url_password;

pub use masker::Secrets;
pub use plan_lines::{announced, opens_changes};
pub use shipper::{Log, Shipper, Sink};
