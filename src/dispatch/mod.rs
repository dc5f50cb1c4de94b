//! Starts one agent for each job that may start now, and stops those that nobody needs.

mod queue;

pub use queue::*;
