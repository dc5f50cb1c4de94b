//! Rego as OPA runs it, on top of `regorus`.

mod builtins;
mod metadata;
mod names;
mod patterns;
mod program;
mod rewrite;
mod syntax;

pub(super) use program::Program;
