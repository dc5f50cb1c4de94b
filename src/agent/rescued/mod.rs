//! Hands the states and journals that earlier agents have left on this node to the server.

mod courier;
mod files;
mod lock;

pub use courier::alongside;
pub use files::has_journal;
pub use lock::RunLock;
