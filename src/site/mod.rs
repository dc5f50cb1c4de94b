//! Installs Outrider on Nomad, and changes that installation (`docs/guides/deploy.md`).
//!
//! Every command loads the [`Site`] that Nomad has, makes the one that is wanted, and gives both to
//! [`change`]. That checks the new one, rolls it out, proves it with a canary, and otherwise undoes it.

mod access;
mod certificate;
mod change;
mod cluster;
mod defaults;
mod dry_run;
mod file;
mod jobs;
mod keys;
mod lock;
mod nodes;
mod pools;
mod probes;
mod progress;
mod record;
mod rollout;
mod rules;
mod steps;
mod tasks;
mod undo;
mod values;

pub use access::{api, how_to_sign_in, sign_in};
pub use certificate::Pair;
pub use change::{Options, change};
pub use cluster::Cluster;
pub use dry_run::write_files;
pub use file::{read_file, render};
pub use pools::{missing as missing_pools, store as store_pools};
pub use record::{REGISTRY_PASSWORD, Site};
