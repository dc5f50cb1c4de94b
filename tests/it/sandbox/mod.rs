//! The sandbox, tried by real `local-exec` provisioners against files that the test planted.

mod attempts;
mod denials;
#[cfg(feature = "server")]
mod drivers;
mod grants;
pub mod host;
mod nodes;
pub mod surroundings;
