//! Stores and serves a plan's exports, and redacts a JSON plan if its agent did not.

mod exports;
mod redaction;

pub use exports::{change_list, open_export, save_export};
pub use redaction::Redacting;
