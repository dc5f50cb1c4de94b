//! Black-box tests: each drives the built binary and real tools, and asserts what a user can see.

mod agent;
mod caching;
mod imports;
mod migrate;
mod network;
mod nomad;
mod pages;
#[cfg(feature = "server")]
mod pipelines;
mod reference;
mod run;
mod sandbox;
#[cfg(feature = "server")]
mod server;
mod support;
