//! `outrider run`, and through it the pipeline that the agent shares.

mod apply_result;
mod cli_args;
mod configurations;
mod engines;
mod flags;
mod hooks;
pub mod journal;
mod laptop;
mod local_backend;
mod logs;
pub mod modules;
mod policies;
mod recovery;
mod sensitive;
mod speed;
mod state;
mod stopping;
mod syntax;
mod variables;
