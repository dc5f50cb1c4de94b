//! Making a backup, and restoring one.

mod format;
mod read;
mod replace;
mod write;

pub use format::{About, SIGN_OF_LIFE};
pub use read::receive;
pub use replace::{Terms, restore};
pub use write::back_up;
