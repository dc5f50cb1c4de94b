//! The pages, in a real browser. What needs none is in `server::pages`.
#![cfg(feature = "server")]

mod browser;
mod graph;
mod modules;
mod recovery;
mod sign_on;
mod tour;
mod workspace;
