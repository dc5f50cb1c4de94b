//! What agents and control planes say to each other (`docs/reference/agent-protocol.md`). No I/O.

mod change_list;
mod control;
mod host_rule;
mod identity;
mod ids;
mod job;
mod job_wire;
mod keeping;
mod modules;
mod network;
mod outcome;
mod policies;
mod secret;
mod state;
mod terragrunt;
mod versions;

pub(crate) use change_list::*;
pub use control::*;
pub use host_rule::*;
pub use identity::*;
pub use ids::*;
pub use job::*;
pub use job_wire::BadJob;
pub(crate) use keeping::*;
pub use modules::*;
pub use network::*;
pub use outcome::*;
pub(crate) use policies::*;
pub use secret::Secret;
pub use state::*;
pub use terragrunt::*;
pub(crate) use versions::*;
