//! How a run gets its providers (`docs/reference/cache.md`). Every function here blocks.
//!
//! The engine downloads and verifies them. The cache is offered to it as a mirror, and is filled
//! afterwards from what a clean `init` fetched.

mod cached_provider;
mod installation;
mod launcher;
mod lock_file;
mod mirror;
mod module;
mod offer;
mod package;

pub use installation::Installation;
pub use offer::{Locking, Offer};
