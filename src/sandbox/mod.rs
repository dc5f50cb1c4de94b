//! Confines a process tree, signals it and reaps it.
//!
//! The agent starts one *supervisor* for each job: this binary again, single-threaded and holding no
//! secret. It enters the namespaces, then starts each step as its child. Landlock, seccomp and the
//! change of user apply to the steps and not to the supervisor, which run code therefore cannot touch.
//! Under network rules, a `broker` also answers the steps' network calls.

mod attempts;
mod broker;
mod confine;
mod descriptors;
mod handle;
mod idmap;
mod landlock;
mod layers;
mod namespaces;
mod policy;
mod probe;
mod reaper;
mod seccomp;
mod supervisor;
mod sys;
mod system_paths;
mod view;
mod wire;

pub(crate) use attempts::{Attempt, Attempts, Connecting};
pub use handle::{Event, Sandbox};
pub use layers::{Layers, User, shield_this_process};
pub use policy::{Access, Grant, Policy};
pub(crate) use probe::make_landlock_optional;
pub use supervisor::{SUPERVISOR_ARGUMENT, supervise};
pub use system_paths::system_grants;
pub use wire::{Exit, Step};
