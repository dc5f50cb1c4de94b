//! A real Nomad cluster on loopback, and an Outrider installation on it.

mod cluster;
mod config;
mod machine;
mod pki;
mod site;

pub use cluster::*;
pub use config::Options;
pub use machine::*;
pub use pki::*;
pub use site::*;

pub use crate::support::text;
