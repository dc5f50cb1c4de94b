//! What the server does with workspaces. Handlers and other features call only this.

mod deletion;
mod lists;
mod locks;
mod manage;
mod relocation;

pub use deletion::delete_workspace;
pub use lists::{get_current_run, list_workspaces, state_consumers};
pub use locks::{force_unlock, lock, unlock};
pub use manage::{create_workspace, create_workspace_in, relocate_workspace, update_workspace};
pub use relocation::{Relocation, release_names};
