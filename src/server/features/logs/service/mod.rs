//! What the server does with logs. Handlers and other features call only this.

mod append;
mod positions;
mod read;
mod translation;

pub use append::append_log;
pub use positions::Positions;
pub use read::{read_cli_log, read_log, stored_bytes, stored_length};
pub use translation::Dialect;
