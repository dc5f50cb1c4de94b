//! Proposes the recovery of a lost apply, and carries it out. Handlers call only this.

mod accept;
mod evidence;
mod fence;
mod proposal;
mod source;

pub use accept::{Acceptance, PROPOSAL_OUTDATED, accept, stop_lost_agent};
pub use proposal::propose;
pub use source::Offered;
