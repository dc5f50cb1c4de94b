//! All that talks to the API of a Git host (`docs/reference/git-hosts.md`). The feature `git` decides
//! what is run and said.

mod api;
pub mod documents;
mod queries;
mod records;
pub mod service;

pub use api::routes;
