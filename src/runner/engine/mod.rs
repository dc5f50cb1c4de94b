//! Chooses the engine for a job, and finds it on the node or downloads it.

mod build;
mod choice;
mod clues;
mod find;
mod required;
mod version_file;

pub use build::Build;
pub use choice::{Search, begin, settle};
pub use clues::Clues;
pub use find::{Engine, on_path};
