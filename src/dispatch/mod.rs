//! Starts one agent for each job that may start now, and stops those that nobody needs.

mod agent_job;
mod checks;
mod condition;
mod demand;
mod diagnosis;
mod fairness;
mod fleets;
mod launcher;
mod local;
mod nomad;
mod pool;
mod process;
mod queue;
mod reconciler;
mod scaler;

pub use agent_job::AgentJob;
pub use checks::DEFAULT_KILL_TIMEOUT;
pub use condition::Condition;
pub use demand::Demand;
pub use fleets::*;
pub use launcher::{Child, LaunchError, Launcher};
pub use local::{LocalLauncher, LocalSettings};
pub use nomad::{NomadLauncher, image_name};
pub use pool::Pool;
pub use queue::*;
pub use reconciler::Limits;
pub use scaler::Scaler;
#[cfg(feature = "server")]
pub(crate) use {diagnosis::placement_failure, launcher::describe_exit};
#[doc(hidden)]
pub use {launcher::LaunchError as Trouble, queue::LaunchEvent as News};
