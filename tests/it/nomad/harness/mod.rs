//! A real Nomad cluster on loopback, and an Outrider installation on it.

mod cluster;
mod config;
mod image;
mod machine;
mod manual;
mod pki;
mod site;

pub use cluster::*;
pub use config::Options;
pub use image::*;
pub use machine::*;
pub use manual::*;
pub use pki::*;
pub use site::*;

pub use crate::support::text;
