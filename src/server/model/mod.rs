//! The records that several features share, how each is read and saved, and a run's life cycle.

mod configuration;
mod drawing;
mod drift;
mod engine;
mod inventory;
mod job;
mod lifecycle;
mod log;
mod paths;
mod rights;
mod run;
mod run_queries;
mod state;
mod state_format;
mod timeline;
mod token;
mod user;
mod workspace;
mod workspace_queries;

pub use configuration::Configuration;
pub use drawing::Drawing;
pub use drift::{Assessment, Baseline, Check, OwnVariables};
pub use engine::{engine_request_of, names_releases, pinned, remembered, writer_of};
pub use inventory::Inventory;
pub use job::{JobRecord, JobStage, job_of, lease_gone, require_lease};
pub use lifecycle::{Effect, Event, Mode, Refused, RunState, Status, step};
pub use paths::{run_path, workspace_path};
pub use rights::{Access, Rights};
pub use run::{Category, Export, Progress, Run, RunVariable, phase_id, run_of};
pub use state::{StateStatus, StateVersion};
pub use state_format::{STATE_OPAQUE, Unreadable, check_format};
pub use timeline::{AgentLabel, TimelineEntry, TimelineEvent};
pub use token::{Token, TokenKey, TokenOwner};
pub use user::{BUILT_IN_NAME, User};
pub use workspace::{Execution, Lock, Workspace, WorkspaceSettings};
pub use workspace_queries::WorkspaceOf;
