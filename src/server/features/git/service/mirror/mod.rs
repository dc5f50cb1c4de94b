//! Git itself. Each repository has a bare mirror, which is only a cache, and never a work tree.

mod archive;
mod cache;
mod fetch;
mod history;
mod objects;
mod program;
mod submodules;
mod tree;

pub use archive::Archive;
pub use cache::{Mirror, Mirrors};
pub use history::Merge;
pub use objects::ObjectId;
pub use program::unavailable;
pub use tree::Tree;
