//! The frame of the pages (`docs/guides/pages.md`). They are HTML without scripts; `maud` escapes all that goes in.

pub mod ansi;
pub mod frames;
pub mod layout;
pub mod parts;
pub mod request;
mod route;
