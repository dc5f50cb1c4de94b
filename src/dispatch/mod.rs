//! Starts one agent for each job that may start now, and stops those that nobody needs.

mod fairness;
mod launcher;
mod local;
mod pool;
mod process;
mod queue;
mod reconciler;

pub use launcher::Launcher;
pub use local::{LocalLauncher, LocalSettings};
pub use pool::{Limits, Pool, Unmanaged};
pub use queue::*;
