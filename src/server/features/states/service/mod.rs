//! What the server does with states. Handlers and other features call only this.

mod outputs;
mod read;
mod rollback;
mod write;

pub use outputs::Output;
pub use write::Announcement;
