//! What the server does with pools. Handlers and other features call only this.

mod dispatching;
mod manage;
mod queue;

pub use queue::as_open;
