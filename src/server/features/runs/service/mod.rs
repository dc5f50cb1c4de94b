//! What the server does with runs. Handlers and other features call only this.

mod comments;
mod create;
mod destroy_guard;
mod events;
mod expiry;
mod own_variables;
mod prompts;
mod read;
mod steer;

/// A drift check is answered with its run.
pub use super::documents::run_resource;
pub use comments::{Comment, MAX_COMMENT_CHARS, add_comment, list_comments};
pub use create::{NewRun, add_run, create_run};
pub use events::{EventKey, RunEvent, get_event, list_events};
pub use expiry::{expire_unconfirmed_plans, next_deadline};
pub use prompts::{note_cli_at_apply, note_cli_at_plan, note_cli_at_prompt};
pub use read::{get_run, list_runs, runs_of, timeline, watch_run};
pub use steer::{act_on_run, confirm_run, withdraw_run};
