//! An agent's life: it registers, claims a job, keeps its lease, and reports or misses a deadline.

mod admission;
mod deadlines;
mod describe;
mod files;
mod job_matching;
mod journal;
mod last_calls;
mod lease;
mod rescued;

pub use admission::{Credentials, authenticate_agent, claim, recognize, register};
pub use deadlines::enforce_deadlines_forever;
pub use files::{open_configuration, open_snapshot, save_snapshot};
pub use job_matching::JobMatcher;
pub use journal::append_own_journal;
pub use last_calls::{
    LastCalls, PresentAgent, agents_of, forget_agents_silent_since, keep_storing_calls,
    present_agent,
};
pub use lease::report_status;
pub use rescued::{rescue_terms, take_rescued_journal, take_rescued_state};
