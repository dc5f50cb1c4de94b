//! Makes of an engine's JSON plan the two documents that show no secret: the list of changes, and
//! the redacted plan from which a CLI draws. Only one change is in memory at a time.

mod hide;
mod outline;
mod redacted;
mod schemas;
#[cfg(test)]
mod tests;
mod walk;

pub use outline::Outline;
pub use redacted::write_redacted;
pub use schemas::Schemas;
