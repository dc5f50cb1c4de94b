//! A run's log: masked, spooled, and shipped without ever holding the engine up.

mod dictionary;
mod forms;
mod layout;
mod masker;
mod parts;
mod plan_lines;
mod plan_log;
#[cfg(feature = "server")]
mod section;
mod shipper;
#[cfg(feature = "server")]
mod sieve;
mod spool;
mod url_password;
mod wrapped_secrets;

pub use masker::Secrets;
#[cfg(feature = "server")]
pub(crate) use plan_lines::heading;
pub use plan_lines::{announced, opens_changes};
pub(crate) use plan_log::{Excerpt, MAX_POLICY_BYTES, PlanLog};
#[cfg(feature = "server")]
pub(crate) use section::Section;
pub use shipper::{Log, Shipper, Sink};
#[cfg(feature = "server")]
pub(crate) use sieve::Sieve;
