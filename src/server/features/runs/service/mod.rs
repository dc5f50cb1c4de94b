//! What the server does with runs. Handlers and other features call only this.

mod create;
mod destroy_guard;
mod prompts;
mod steer;

pub use create::NewRun;
