//! Finds the blocks and attributes of HCL files, in the native syntax and in JSON.
//!
//! Nothing here evaluates a value. A file is read in time proportional to its size and without
//! recursion, and scanning goes on after a syntax error wherever it can.

mod body;
mod expression;
mod grammar;
mod item;
mod json;
mod literal;
mod module;
mod native;
mod references;
pub(crate) mod terragrunt;
mod tokens;
mod traversals;
#[cfg_attr(not(feature = "server"), allow(dead_code))]
pub(crate) mod uses;

use std::fmt;

pub(crate) use body::Body;
pub(crate) use expression::Expression;
pub(crate) use grammar::check_constant;
pub(crate) use item::Block;
pub(crate) use module::{is_module_file, is_override, loaded_files, module_files};
pub(crate) use references::Reference;
pub(crate) use traversals::Traversal;

/// Why a text is not HCL. It quotes nothing, since the text may hold secrets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Fault {
    pub line: usize,
    pub what: &'static str,
}

impl Fault {
    fn at(text: &str, offset: usize, what: &'static str) -> Self {
        Self { line: memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count() + 1, what }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.what)
    }
}

impl std::error::Error for Fault {}

pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c| c == '_' || unicode_ident::is_xid_start(c))
        && name.chars().all(|c| c == '-' || unicode_ident::is_xid_continue(c))
}

pub(crate) fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

#[cfg(test)]
mod tests;
