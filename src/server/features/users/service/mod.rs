//! What the server does with users. Handlers and other features call only this.

mod admin_bootstrap;
mod cli_config;
mod manage;
mod sessions;
mod tokens;
mod vouched;

pub use admin_bootstrap::{AdminBootstrap, carry_admin_token};
pub use cli_config::{cli_config_text, write_cli_config};
pub use manage::{UserChanges, create_user, delete_user, get_user, search_users, update_user};
pub use sessions::{begin_session, end_session};
pub use tokens::{NewToken, create_token, get_token, list_tokens, revoke_token};
pub use vouched::{add_transient_token, add_vouched_user, identity_provider, vouch_for};
