//! How a run gets its providers (`docs/reference/cache.md`). Every function here blocks.
//!
//! The engine downloads and verifies them. The cache is offered to it as a mirror, and is filled
//! afterwards from what a clean `init` fetched. Wherever a provider came from, the engine then starts
//! it through a launcher.

mod cached_provider;
mod installation;
mod installed;
mod launcher;
mod lock_file;
mod mirror;
mod module;
mod offer;
mod package;
mod swap;

pub use installation::Installation;
pub(crate) use installed::Directory;
pub use offer::{Locking, Offer};
