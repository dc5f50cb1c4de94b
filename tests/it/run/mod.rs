//! `outrider run`, and through it the pipeline that the agent shares.

mod configurations;
mod engines;
mod flags;
mod hooks;
mod logs;
mod modules;
mod state;
mod stopping;
mod variables;
