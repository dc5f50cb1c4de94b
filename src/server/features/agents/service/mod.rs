//! What the server does with agents. Handlers and other features call only this.

mod admission;
mod deadlines;
mod describe;
mod job_matching;
mod last_calls;
mod lease;

pub use admission::Credentials;
pub use job_matching::Lines;
pub use last_calls::Callers;
