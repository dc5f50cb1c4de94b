//! What the server does with plans. Handlers and other features call only this.

mod exports;
mod redaction;

pub use exports::{change_list, open_export, save_export};
pub use redaction::Redacting;
