//! Who is asking, and whether they may. [`authorize`] decides every right.

mod authenticate;
mod disclosure;
mod principal;
mod workspaces;

pub use principal::Caller;
