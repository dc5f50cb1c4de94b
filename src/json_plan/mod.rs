//! Turns an engine's JSON plan into two documents without secrets: the list of changes, and the
//! redacted plan that a CLI renders. Only one change is in memory at a time.

#[cfg(feature = "server")]
mod compare;
mod hide;
mod outline;
mod redacted;
mod schemas;
mod sensitive;
#[cfg(test)]
mod tests;
mod walk;

#[cfg(feature = "server")]
pub(crate) use compare::{Digests, Shown, describe_differences};
pub use outline::Outline;
pub use redacted::write_redacted;
pub use schemas::Schemas;
pub use sensitive::learn_sensitive_values;
pub use walk::{Choice, walk};
