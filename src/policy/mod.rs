//! Holds a plan to policies in Rego, with the files and the input of Terraform Enterprise's OPA
//! policy sets.
//!
//! `set` reads a set's files. `judge` starts this binary again as the `evaluator`, which alone
//! parses and runs Rego, and turns its answers into `findings`.

mod evaluator;
mod findings;
mod input;
mod judge;
mod rego;
mod set;

pub(crate) use evaluator::{ARGUMENT, main};
pub(crate) use findings::*;
pub(crate) use judge::{judge, read_checked};
#[cfg(feature = "server")]
pub(crate) use {judge::check, set::read_files};
