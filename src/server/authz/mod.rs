//! Who is asking, and whether they may. [`authorize`] decides every right.

mod action;
mod authenticate;
mod authorize;
mod disclosure;
mod principal;
mod scope;
#[cfg(test)]
mod tests;
mod workspaces;

pub use action::Action;
pub use authenticate::{authenticate, token_holder};
pub use authorize::{Resource, authorize, may};
pub use disclosure::note_disclosure;
pub use principal::{Person, Principal};
pub use scope::read_scope;
pub use workspaces::{find_linked_workspace, find_workspace};
