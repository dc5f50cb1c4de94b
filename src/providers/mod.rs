//! How a run gets its providers (`docs/cache.md`). Every function here blocks.
//!
//! The engine downloads and verifies them. The cache is offered to it as a mirror, and is filled
//! afterwards from what a clean `init` fetched.

mod held;
mod installation;
mod launcher;
mod lock_file;
mod mirror;
mod module;
mod offer;
mod package;
pub(crate) mod syntax;

pub use installation::Installation;
pub use offer::{Locking, Offer};
