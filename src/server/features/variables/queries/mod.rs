//! Reads and writes variables, sets and former secrets.

mod former_secrets;
mod sets;
mod variables;

pub use former_secrets::{Keeper, Kept};
