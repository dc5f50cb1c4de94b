//! The pages of the module registry.

mod modules;
mod readme;

pub use modules::routes;
