//! Appends to a job's log, and reads it back as it is stored or translated for a stock CLI.

mod append;
mod positions;
mod read;
mod translation;

pub use append::append_log;
pub use positions::Positions;
pub use read::{read_cli_log, read_log, stored_bytes, stored_length};
pub use translation::Dialect;
