//! The steps of a job. Each works on the [`Workbench`](super::workbench::Workbench), and
//! `runner/mod.rs` calls them in order.

pub mod apply;
pub mod backend;
pub mod export;
mod get;
mod hook_exports;
pub mod hooks;
pub mod init;
mod module_list;
mod narrowing;
pub mod network;
mod override_file;
pub mod plan;
pub mod policies;
mod relay_env;
pub mod sealed_plan;
pub mod sensitive;
pub mod store_snapshot;
pub mod terragrunt;
pub mod validate;
