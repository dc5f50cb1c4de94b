//! What the server does with teams and grants. Handlers and other features call only this.

mod access;
mod grants;
mod manage;
mod members;

pub use super::records::{Member, MemberSource};
pub use access::{AccessLine, access_of_team, access_of_user, someone_gains_by_rename};
pub use grants::{create_grant, delete_grant, get_grant, grants_on, update_grant};
pub use manage::{delete_team, get_team, hold_team, list_teams, save_team};
pub use members::{add_members, follow_groups, members_of, remove_members};
