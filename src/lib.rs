//! Outrider runs each Terraform or OpenTofu plan and apply in a fresh, sandboxed Nomad batch job.
//!
//! The supported interface is the `outrider` binary; `docs/architecture.md` maps the modules.

pub mod agent;
pub mod archive;
pub mod cache;
pub mod checks;
pub mod cli;
mod cli_args;
mod cli_config;
pub mod client;
pub mod dispatch;
mod egress;
mod folder;
mod hcl;
mod journal;
mod json_plan;
pub mod local;
pub mod logs;
mod markdown;
#[cfg(feature = "server")]
mod migrate;
pub mod net;
pub mod nomad;
mod policy;
pub mod problem;
pub mod protocol;
pub mod providers;
mod recovery;
mod relay;
pub mod runner;
pub mod sandbox;
#[cfg(feature = "server")]
pub mod server;
#[cfg(feature = "server")]
mod site;
mod stand_in;
pub mod telemetry;
mod tree;
