//! Reads and writes users, their tokens and their sessions.

mod sessions;
mod tokens;
mod users;

pub use sessions::{add_session, delete_session};
pub use tokens::{
    add_admin_token, add_token, count_tokens_of, delete_token, is_admin_token, revoke_admin_tokens,
    token, tokens_of,
};
pub use users::{add_user, delete_user, lock_user, save_user, user, users};
